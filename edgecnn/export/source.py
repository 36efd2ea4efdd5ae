"""The user's model, whether torch or ONNX, as something to run and to read."""

from dataclasses import replace
from pathlib import Path

from edgecnn.core.arrays import Shape
from edgecnn.core.errors import UsageError, option
from edgecnn.core.files import existing
from edgecnn.frontend.onnx_file import onnx_source
from edgecnn.frontend.source import Source
from edgecnn.frontend.torch_model import torch_source
from edgecnn.models.base import LoadedModel
from edgecnn.models.loading import load_model


def open_source(model: str, weights: str | Path | None, shape: Shape | None) -> Source:
    if not model.lower().endswith(".onnx"):
        return model_source(load_model(model, weights, shape), shape)
    if weights is not None:
        raise UsageError(f"An ONNX file holds its own weights. Leave out {option('weights')}.")
    return onnx_source(existing(model, "model file"), shape)


def model_source(model: LoadedModel, shape: Shape | None = None) -> Source:
    spec = model.preprocessing
    if not (size := shape or (spec and spec.shape)):
        raise UsageError(
            f"The model does not say its input size. Add {option('input_shape')}, such as "
            "1,3,224,224."
        )
    source = torch_source(model.module, model.name, size, model.weights)
    return replace(
        source, preprocessing=spec, head=model.head, labels=model.labels, assumed=model.assumed
    )
