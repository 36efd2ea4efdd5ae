"""Saving model.onnx."""

from pathlib import Path

import onnx

from edgecnn.backends.onnx.pixels import take_pixels
from edgecnn.board.spec import Tensor
from edgecnn.core.errors import EdgeCNNError, option


def to_bytes(model: onnx.ModelProto, pixels: Tensor | None = None) -> bytes:
    if pixels:
        take_pixels(model, pixels)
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
