"""Whether a board's TensorRT can take a model.

No builder that installs on a workstation can tell: each accepts more than JetPack's does.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.graph.serialize import IR_VERSION, OPSET

# Opset 13's operators, by the first TensorRT whose parser lists them (docs/operators.md in
# onnx-tensorrt). 8.2 is the oldest that we serve.
_OPERATORS = {
    (8, 2): """
        Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization
        Cast Ceil Celu Clip Concat Conv ConvTranspose Cos Cosh CumSum DepthToSpace DequantizeLinear
        Div Einsum Elu Equal Erf Exp Expand Flatten Floor GRU Gather GatherElements GatherND Gemm
        GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual HardSigmoid Identity
        InstanceNormalization IsNaN LRN LSTM LeakyRelu Less LessOrEqual Log LogSoftmax
        LpNormalization LpPool MatMul Max MaxPool Mean Min Mul Neg Not Or PRelu Pad Pow
        QuantizeLinear RNN ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean
        ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence Round
        ScatterElements ScatterND Selu Sigmoid Sign Sin Sinh Slice Softmax Softplus Softsign
        SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose
        Unsqueeze Where
    """,
    (8, 5): "MeanVarianceNormalization Mod OneHot Reciprocal RoiAlign Shrink Xor",
    (8, 6): "IsInf",
    (10, 1): "Hardmax",
}
_SINCE = {op: version for version, ops in _OPERATORS.items() for op in ops.split()}


def operator_objection(
    op: str, attrs: Mapping[str, Any], outputs: int, version: tuple[int, ...]
) -> str | None:
    if op not in _SINCE:
        return "(no TensorRT has it)"
    since = (8, 5) if op == "Resize" and attrs.get("mode") == "cubic" else _SINCE[op]
    if version < since:
        return f"(it needs TensorRT {since[0]}.{since[1]})"
    return "with indices" if op == "MaxPool" and outputs > 1 else None


def check_model(model: onnx.ModelProto, version: tuple[int, ...]) -> None:
    if faults := list(_faults(model, version)):
        name = ".".join(map(str, version))
        raise EdgeCNNError(
            f"TensorRT {name} would refuse this model: {'; '.join(faults)}. Try another "
            f"{option('precision')}, or the devices.yaml entry for a newer JetPack."
        )


def _faults(model: onnx.ModelProto, version: tuple[int, ...]) -> Iterator[str]:
    for opset in model.opset_import:
        if opset.domain or opset.version > OPSET:
            yield f"it imports opset {opset.domain}{opset.version}, not {OPSET}"
    if model.ir_version > IR_VERSION:
        yield f"its IR version is {model.ir_version}, not {IR_VERSION}"
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    readers = {name: node.op_type for node in model.graph.node for name in node.input}
    for node in model.graph.node:
        attrs = {a.name: a.s.decode() or a.i for a in node.attribute}
        if form := operator_objection(node.op_type, attrs, len(node.output), version):
            yield f"'{node.name}' is a {node.op_type} {form}"
        elif node.op_type.endswith("uantizeLinear"):
            axis = int(readers.get(node.output[0]) == "ConvTranspose")
            if fault := _quantisation_fault(node, constants, attrs.get("axis", 1) == axis):
                yield f"'{node.name}' {fault}"


def _quantisation_fault(
    node: onnx.NodeProto, constants: dict[str, onnx.TensorProto], on_output_axis: bool
) -> str | None:
    if len(node.input) < 3 or not constants.keys() >= set(node.input[1:]):
        return "has no constant scale and zero point"
    scale, zero = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
    if zero.dtype != np.int8 or zero.any():
        return "is not symmetric int8"
    if scale.dtype != np.float32 or not (scale > 0).all():
        return "has a scale that is not a positive fp32"
    if scale.size > 1 and node.input[0] not in constants:
        return "quantises an activation per channel"
    if scale.size > 1 and not on_output_axis:
        return "quantises weights along another axis than the output channels"
    return None
