"""The user's model, whether torch or ONNX, as something to run and to read."""

from pathlib import Path

from edgecnn.export.source.base import Source
from edgecnn.export.source.onnx_file import onnx_source
from edgecnn.export.source.torch_model import torch_source
from edgecnn.graph.core import Shape
from edgecnn.models.loading import load_model
from edgecnn.runtime.board.errors import UsageError
from edgecnn.runtime.board.files import existing

__all__ = ["Source", "onnx_source", "open_source", "torch_source"]


def open_source(model: str, weights: str | Path | None, shape: Shape | None) -> Source:
    if not model.lower().endswith(".onnx"):
        return torch_source(load_model(model, weights, shape), shape)
    if weights is not None:
        raise UsageError("An ONNX file holds its own weights. Leave out --weights.")
    return onnx_source(existing(model, "model file"), shape)
