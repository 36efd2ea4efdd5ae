"""The model that a run starts from."""

import logging
from dataclasses import replace

from edgecnn.core.arrays import Shape
from edgecnn.models.base import Architecture, Choice, Network
from edgecnn.models.builtin import input_for, load_backbone, load_builtin
from edgecnn.models.card import Card
from edgecnn.models.random_weights import randomise
from edgecnn.training.recipes import Recipe

log = logging.getLogger(__name__)


def starting_model(
    model: Architecture,
    weights: Choice,
    shape: Shape | None,
    labels: tuple[str, ...],
    recipe: Recipe,
) -> tuple[Network, Card]:
    """Trained weights give all but the layers that count classes, and their preprocessing."""
    module = model.build(len(labels))
    if weights == "random" or (weights is None and not model.public):
        card = Card(model.name, labels, input_for(model, model.preprocessing, shape))
        if weights is None and model.backbone:
            load_backbone(module, model.backbone)
            log.info("Starting from the backbone %s.", model.backbone.source)
        elif recipe.standardise:
            randomise(module, card.preprocessing)
        return module, card

    # A darknet file must be of this very layout, since the card names it.
    exact = replace(model, darknet=tuple(name for name in model.darknet if name == model.name))
    source = load_builtin(exact, weights, shape)
    assert source.preprocessing is not None
    log.info("Starting from %s.", source.weights.source)
    own = module.state_dict()
    kept = {k: v for k, v in source.module.state_dict().items() if v.shape == own[k].shape}
    module.load_state_dict(kept, strict=False)
    if source.labels and sorted(source.labels) == sorted(labels):
        labels = source.labels  # the order that its head has learnt
    return module, Card(model.name, labels, source.preprocessing, source.weights.seen)
