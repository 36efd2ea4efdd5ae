"""From what the user calls a model to a torch module and its description."""

from collections.abc import Sequence
from pathlib import Path

from edgecnn.board.spec import Tensor
from edgecnn.core.arrays import Shape
from edgecnn.core.errors import UsageError, nearest, option, unknown
from edgecnn.core.files import existing
from edgecnn.models.base import Choice, LoadedModel
from edgecnn.models.builtin import load_builtin
from edgecnn.models.factory import load_factory
from edgecnn.models.libraries import load_timm, load_torchvision
from edgecnn.models.registry import registry

_LIBRARIES = {"timm": load_timm, "torchvision": load_torchvision}
OWN_MODELS = "Your own model is timm:NAME, torchvision:NAME, FILE.py:FACTORY or FILE.onnx."


def load_model(
    name: str,
    weights: str | Path | None = None,
    input_shape: Shape | None = None,
    inputs: Sequence[Tensor] = (),
) -> LoadedModel:
    """`weights` is a path, "random" or None for the default. `input_shape` is (N, C, H, W).
    A factory's model may take other `inputs` instead."""
    if name in registry():
        return load_builtin(registry()[name], weights_choice(weights), input_shape)
    prefix, _, rest = name.rpartition(":")
    if prefix in _LIBRARIES:
        return _LIBRARIES[prefix](rest, weights_choice(weights), input_shape)
    if prefix.endswith(".py"):
        inputs = inputs or [Tensor("", input_shape or (1, 3, 224, 224))]
        return load_factory(existing(prefix, "model file"), rest, weights_choice(weights), inputs)
    if name.endswith(".py"):
        raise UsageError(f"Add the function or class that makes the model, as in {name}:build.")
    if name.endswith((".pt", ".pth", ".pth.tar", ".bin", ".safetensors", ".ckpt", ".weights")):
        raise UsageError(
            f"'{name}' holds weights. Name its architecture, and add {option('weights', name)}. "
            + OWN_MODELS
        )
    if prefix and (library := nearest(prefix, _LIBRARIES)):
        raise UsageError(f"Unknown library '{prefix}'. Did you mean '{library}:{rest}'?")
    raise UsageError(f"{unknown('model', name, registry())} {OWN_MODELS}")


def weights_choice(weights: str | Path | None) -> Choice:
    if weights is None:
        return None
    if weights == "random":
        return "random"
    word = str(weights)
    if word.isalpha() and not Path(word).exists() and nearest(word, ["random"]):
        raise UsageError(f"The weights file '{word}' does not exist. Did you mean 'random'?")
    return existing(weights, "weights file")
