"""What each TensorRT's ONNX parser accepts, of opset 13. 8.2 is the oldest that we serve."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.graph.serialize import IR_VERSION, OPSET


@dataclass(frozen=True)
class Parser:
    """What a version `adds` to the one before: operators, and the abilities named below.

    `source` is a branch of github.com/onnx/onnx-tensorrt, its commit, and the file whose
    DEFINE_BUILTIN_OP_IMPORTER lines were read.
    """

    version: tuple[int, int]
    source: str
    adds: str


BYTES = "uint8-input"
CUBIC = "cubic-Resize"
HALF_BOUNDS = (
    "fp16-bounds"  # earlier, Clip's bounds and Pad's value are read as fp32, whatever they are
)
INT8_WEIGHTS = "int8-weights"  # by users' reports, an int8 constant may be refused earlier

PARSERS = (
    Parser(
        (8, 2),
        "8.2-GA f42daee builtin_op_importers.cpp",
        """
        Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization
        Cast Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum
        DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten
        Floor GRU Gather GatherElements GatherND Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool
        Greater GreaterOrEqual HardSigmoid Identity If InstanceNormalization IsNaN LRN LSTM
        LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul Max MaxPool
        Mean Min Mul Neg NonMaxSuppression Not Or PRelu Pad Pow QuantizeLinear RNN RandomUniform
        RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
        ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize
        ReverseSequence Round Scan Scatter ScatterElements ScatterND Selu Shape Sigmoid Sign Sin
        Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh
        ThresholdedRelu Tile TopK Transpose Unsqueeze Upsample Where
        """,
    ),
    Parser((8, 4), "8.4-GA 63d626b builtin_op_importers.cpp", "Shrink Xor"),
    Parser(
        (8, 5),
        "8.5-GA fdeeaca builtin_op_importers.cpp",
        "MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign "
        f"{BYTES} {CUBIC} {HALF_BOUNDS}",
    ),
    Parser((8, 6), "8.6-GA ee0b139 builtin_op_importers.cpp", "IsInf"),
    Parser((10, 0), "10.0-GA 73f629e onnxOpImporters.cpp", f"Hardmax {INT8_WEIGHTS}"),
)
SINCE = {name: parser.version for parser in PARSERS for name in parser.adds.split()}


def operator_objection(
    op: str, attrs: Mapping[str, Any], outputs: int, version: tuple[int, ...]
) -> str | None:
    if op not in SINCE:
        return "(no TensorRT has it)"
    since = SINCE[CUBIC if op == "Resize" and attrs.get("mode") == "cubic" else op]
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
    readers = {name: node for node in model.graph.node for name in node.input}
    weights = set(constants)
    for node in model.graph.node:
        attrs = {a.name: a.s.decode() or a.i for a in node.attribute}
        types = {constants[name].data_type for name in node.input if name in constants}
        if form := operator_objection(node.op_type, attrs, len(node.output), version):
            yield f"'{node.name}' is a {node.op_type} {form}"
        elif node.op_type in ("Clip", "Pad") and onnx.TensorProto.FLOAT16 in types:
            if version < SINCE[HALF_BOUNDS]:
                yield f"'{node.name}' has fp16 operands, which it would read as fp32"
        elif node.op_type.endswith("uantizeLinear"):
            stored = node.op_type == "DequantizeLinear" and node.input[0] in constants
            if stored and version < SINCE[INT8_WEIGHTS]:
                yield f"'{node.name}' reads an int8 constant"
            layer = node
            while layer.op_type.endswith("uantizeLinear") and layer.output[0] in readers:
                layer = readers[layer.output[0]]
            right = attrs.get("axis", 1) == (layer.op_type == "ConvTranspose")
            weights.update(node.output if node.input[0] in weights else ())
            if fault := _quantisation_fault(node, constants, node.input[0] in weights, right):
                yield f"'{node.name}' {fault}"


def _quantisation_fault(
    node: onnx.NodeProto,
    constants: dict[str, onnx.TensorProto],
    of_weights: bool,
    on_output_axis: bool,
) -> str | None:
    if len(node.input) < 3 or not constants.keys() >= set(node.input[1:]):
        return "has no constant scale and zero point"
    scale, zero = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
    if zero.dtype != np.int8 or zero.any():
        return "is not symmetric int8"
    if scale.dtype != np.float32 or not (scale > 0).all():
        return "has a scale that is not a positive fp32"
    if scale.size > 1 and not of_weights:
        return "quantises an activation per channel"
    if scale.size > 1 and not on_output_axis:
        return "quantises weights along another axis than the output channels"
    return None
