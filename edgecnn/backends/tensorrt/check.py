"""Whether a board's TensorRT can take a model.

No builder that installs on a workstation can tell: each accepts more than JetPack's does.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from edgecnn.backends.tensorrt.parsers import CUBIC, HALF_BOUNDS, INT8_WEIGHTS, SINCE
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.graph.serialize import IR_VERSION, OPSET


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
