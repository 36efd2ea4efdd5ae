"""Saving model.onnx."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from edgecnn.backends.onnx.inputs import take_channels_last
from edgecnn.board.spec import Tensor
from edgecnn.core.errors import EdgeCNNError, option


def to_bytes(model: onnx.ModelProto, inputs: Sequence[Tensor] = ()) -> bytes:
    """`inputs` say how the file is to take them."""
    for tensor in (x for x in inputs if x.channels_last):
        take_channels_last(model, tensor)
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
