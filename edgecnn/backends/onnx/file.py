"""Saving model.onnx, and telling what it holds."""

from pathlib import Path

import onnx

from edgecnn.backends.base import count_operators
from edgecnn.board.manifest import Operator
from edgecnn.core.errors import EdgeCNNError, option

_PLUMBING = ("Identity", "QuantizeLinear", "DequantizeLinear")


def to_bytes(model: onnx.ModelProto) -> bytes:
    weights = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    if weights > onnx.checker.MAXIMUM_PROTOBUF - 2**24:
        raise EdgeCNNError(
            f"The weights take {weights / 2**30:.1f} GiB, and an ONNX file ends at 2 GiB. Use a "
            f"smaller {option('precision')} or a smaller model."
        )
    return bytes(model.SerializeToString())


def save(content: bytes, folder: Path) -> Path:
    file = folder / "model.onnx"
    file.write_bytes(content)
    return file


def operators(model: onnx.ModelProto) -> tuple[Operator, ...]:
    """A layer counts as int8 when its weights are, and otherwise by the type that it reads."""
    graph = model.graph
    half = {t.name for t in graph.initializer if t.data_type == onnx.TensorProto.FLOAT16}
    integer = {t.name for t in graph.initializer if t.data_type == onnx.TensorProto.INT8}
    found = []
    for node in graph.node:
        if node.op_type in ("DequantizeLinear", "Transpose") and node.input[0] in integer:
            integer.add(node.output[0])
            continue
        if node.op_type == "Cast":
            is_half = node.attribute[0].i == onnx.TensorProto.FLOAT16
        else:
            is_half = node.input[0] in half
        if is_half:
            half.update(node.output)
        if node.op_type not in _PLUMBING:
            precision = (
                "int8" if integer.intersection(node.input) else "fp16" if is_half else "fp32"
            )
            found.append((node.op_type, precision))
    return count_operators(found)
