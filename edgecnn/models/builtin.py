"""Loading a model of the registry.

Each is built on the meta device and then takes over its tensors, so that they exist only once.
"""

from dataclasses import replace
from pathlib import Path

import torch

from edgecnn.models import imagenet
from edgecnn.models.base import Architecture, Choice, LoadedModel, Network, Shape
from edgecnn.models.checkpoint import read_state
from edgecnn.models.random_weights import randomise, timing_only
from edgecnn.models.shapes import resized, running
from edgecnn.models.state import fit, load_strictly
from edgecnn.models.weights import PublicWeights
from edgecnn.runtime.board.files import sha256
from edgecnn.runtime.board.spec import Preprocessing, Weights


def skeleton(model: Architecture, classes: int | None = None) -> Network:
    """The model in eval mode, with shapes but no values."""
    with torch.device("meta"):
        return model.build(classes or model.classes).eval()


def load_builtin(model: Architecture, weights: Choice, shape: Shape | None) -> LoadedModel:
    preprocessing = resized(model.preprocessing, shape, model.name, model.any_size)
    if preprocessing != model.preprocessing:
        with running(model.name, preprocessing.shape):
            skeleton(model)(torch.empty(preprocessing.shape, device="meta"))

    labels, assumed = None, False
    if isinstance(weights, Path):
        module, origin = _from_checkpoint(model, weights, weights.name)
        labels, assumed = imagenet.labels(module.classes), True
    elif weights is None and model.public:
        module, origin = _from_checkpoint(model, model.public.fetch(), model.public.source)
        labels = imagenet.labels(module.classes)
    elif weights is None and model.backbone:
        module, origin = _on_backbone(model, model.backbone, preprocessing)
    else:
        module = skeleton(model)
        randomise(module, preprocessing)
        origin = timing_only(advice=_real_weights(model))
    head = module.describe(preprocessing)
    return LoadedModel(module, model.name, preprocessing, head, labels, origin, assumed)


def _from_checkpoint(model: Architecture, path: Path, source: str) -> tuple[Network, Weights]:
    state, classes = fit(model.build, model.classes, read_state(path), model.adapt)
    module = skeleton(model, classes)
    load_strictly(module, state, path, model.name)
    return module, Weights(source, sha256(path))


def _on_backbone(
    model: Architecture, public: PublicWeights, preprocessing: Preprocessing
) -> tuple[Network, Weights]:
    module, path = skeleton(model), public.fetch()
    backbone = module.get_submodule("backbone")
    wanted = backbone.state_dict()
    state = {key: value for key, value in read_state(path).items() if key in wanted}
    load_strictly(backbone, state, path, f"the backbone of {model.name}")
    randomise(module, preprocessing, keep=backbone)
    origin = timing_only(f"random on a {public.source} backbone")
    return module, replace(origin, sha256=sha256(path))


def _real_weights(model: Architecture) -> str:
    if model.public:
        return f"--weights FILE, or without --weights for {model.public.source}"
    return "--weights FILE"
