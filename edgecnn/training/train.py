"""From a labelled folder to a weights file that `export` needs no other option for."""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError, UsageError, option, unknown
from edgecnn.core.files import check_unprotected
from edgecnn.data.labels import class_names, match_labels
from edgecnn.data.samples import Sample
from edgecnn.data.seen import among, remembering
from edgecnn.evaluation import Evaluation, can_score
from edgecnn.models.base import Architecture, Choice, Network
from edgecnn.models.builtin import input_for, load_backbone, load_builtin, skeleton
from edgecnn.models.card import Card
from edgecnn.models.loading import weights_choice
from edgecnn.models.random_weights import randomise
from edgecnn.models.registry import registry
from edgecnn.runtime.answers import Size
from edgecnn.runtime.heads import head_of
from edgecnn.training.data import Cache, divide
from edgecnn.training.loop import Trainer, choose_device
from edgecnn.training.losses import objective
from edgecnn.training.recipes import Recipe, recipe_for
from edgecnn.training.state import (
    Epoch,
    Run,
    Settings,
    load_state,
    remove_leftovers,
    save_state,
    save_weights,
    state_path,
    unfinished_path,
)

log = logging.getLogger(__name__)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainOptions:
    """None is left to the model's recipe, or to the run that is resumed."""

    split: str | None = None
    weights: str | Path | None = None
    input_shape: Shape | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    flip: str | None = None
    seed: int | None = None
    device: str | None = None
    resume: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        given = asdict(self).items()
        return {k: v for k, v in given if k in Settings.__annotations__ and v is not None}


@dataclass(frozen=True)
class Trained:
    run: Run
    metric: str
    training_images: int
    validation_images: int


def train(name: str, data: Path, output: Path, options: TrainOptions) -> Trained:
    if name not in registry():
        raise UsageError(f"{unknown('model', name, registry())} Only these can be trained here.")
    if math.isnan(options.learning_rate or 0):
        raise UsageError(f"{option('learning_rate')} must be a number such as 0.001, not nan.")
    model, device = registry()[name], choose_device(options.device)
    _check_output(output, options.resume)
    usual = input_for(model, model.preprocessing, options.input_shape)
    training, validation, origin = divide(data, options.split, skeleton(model).describe(usual))
    if options.resume:
        run, tensors = load_state(output)
        _check_same(run, name, training, options)
        module = model.build(len(run.card.labels))
    else:
        run, module = _begin(model, training, options)
        run = replace(run, replacing=output.exists())

    for layer in run.frozen:
        module.get_submodule(layer).requires_grad_(False)
    labels, spec = run.card.labels, run.card.preprocessing
    indices = match_labels([*training, *validation], len(labels), labels)
    trainer = Trainer(objective(module, spec), recipe_for(name), run.settings, device)
    if options.resume:
        trainer.objective.load_state_dict(tensors.pop("objective"))
        trainer.optimiser.load_state_dict(tensors.pop("optimiser"))
    output.parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(output)
    learned, held = (Cache(each, indices, spec, output.parent) for each in (training, validation))
    card = replace(run.card, seen=remembering(learned.fingerprints, run.card.seen))
    run, unseen = replace(run, card=card), _unseen(validation, held, card, origin)
    validation = [validation[index] for index in unseen]
    evaluation = Evaluation(validation, indices, head_of(module.describe(spec)), spec)
    log.info(
        "Training %s on %s: %d classes, %d images, and %d to validate on (%s).",
        *(name, device, len(labels), len(training), len(validation), origin),
    )
    run = _epochs(run, trainer, learned, partial(trainer.answers, held, unseen), evaluation, output)
    return Trained(run, evaluation.head.metric, len(training), len(validation))


def _unseen(validation: Sequence[Sample], cache: Cache, card: Card, origin: str) -> list[int]:
    """Without copies of training images, and those that earlier runs of these weights learned."""
    unseen: list[int] = np.flatnonzero(~among(cache.fingerprints, card.seen)).tolist()
    if not can_score([validation[index] for index in unseen]):
        raise EdgeCNNError(
            f"The validation images ({origin}) are also training images, of this run or of the "
            "weights that it starts from, so they cannot judge it. Put other images in a split "
            "named val."
        )
    if left_out := len(validation) - len(unseen):
        log.info("Left out %d validation images that are also training images.", left_out)
    return unseen


def _epochs(
    run: Run,
    trainer: Trainer,
    data: Cache,
    answers: Callable[[], Iterable[tuple[Sequence[Array], Size]]],
    evaluation: Evaluation,
    output: Path,
) -> Run:
    for number in range(len(run.history) + 1, run.settings.epochs + 1):
        start = time.monotonic()
        loss = trainer.epoch(number, data)
        score = evaluation.measure(answers())
        epoch = Epoch(number, loss, score.value, time.monotonic() - start)
        run = replace(run, history=(*run.history, epoch))
        early = number < run.settings.epochs
        file = unfinished_path(output) if early and run.replacing else output
        save_weights(file, trainer.objective.model, run.card)
        if early:
            objective, optimiser = trainer.objective.state_dict(), trainer.optimiser.state_dict()
            save_state(output, run, {"objective": objective, "optimiser": optimiser})
        log.info(
            "Epoch %d of %d: loss %.4f, validation %s %.2f%%, %.0f s",
            *(number, run.settings.epochs, loss, evaluation.head.title, 100 * score.value),
            epoch.seconds,
        )
    state_path(output).unlink(missing_ok=True)
    if run.replacing:
        unfinished_path(output).unlink(missing_ok=True)
        log.info("Replaced the earlier weights in '%s'.", output)
    return run


def _begin(
    model: Architecture, training: Sequence[Sample], options: TrainOptions
) -> tuple[Run, Network]:
    labels, recipe = class_names(training), recipe_for(model.name)
    if training[0].label is not None and len(labels) < 2:
        raise EdgeCNNError(
            f"Every image is labelled '{labels[0]}', and a classifier needs two classes. Give the "
            "folder that holds one sub-folder per class."
        )
    batches = recipe.batches(len(training), options.batch_size or recipe.batch_size)
    usual = Settings(
        recipe.epochs_for(batches), recipe.batch_size, recipe.learning_rate, recipe.flip, seed=0
    )
    settings = replace(usual, **options.settings)
    torch.manual_seed(settings.seed)
    weights = weights_choice(options.weights)
    module, card = starting_model(model, weights, options.input_shape, labels, recipe)
    frozen = () if weights == "random" else recipe.frozen
    return Run(card, settings, _fingerprint(training), frozen), module


def _fingerprint(samples: Sequence[Sample]) -> str:
    """It leaves out the folder, so that the data may move."""
    described = [(Path(sample.name).name, sample.label, sample.objects) for sample in samples]
    return hashlib.sha256(repr(described).encode()).hexdigest()


def _check_output(output: Path, resume: bool) -> None:
    if output.suffix != ".safetensors" or output.is_dir():
        raise UsageError(
            f"{option('output')} must name a file that ends in .safetensors, not '{output}'."
        )
    check_unprotected(output)
    if state_path(output).exists() and not resume:
        raise EdgeCNNError(
            f"A run that writes '{output}' was stopped part-way. Add {option('resume')} to go on "
            f"with it, or delete '{state_path(output)}' to start again."
        )


def _check_same(run: Run, name: str, training: Sequence[Sample], options: TrainOptions) -> None:
    before = asdict(run.settings) | {"input_shape": run.card.preprocessing.shape}
    now = options.settings | {"input_shape": options.input_shape or before["input_shape"]}
    changed = [option(k, before[k]) for k in now if now[k] != before[k]]
    if name != run.card.model:
        changed.append(f"the model {run.card.model}")
    if _fingerprint(training) != run.data:
        changed.append("other images or labels")
    if changed:
        raise EdgeCNNError(
            f"The stopped run had {' and '.join(changed)}. Repeat its command with "
            f"{option('resume')}, or start a new run from its weights with {option('weights')} "
            f"and another {option('output')}."
        )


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
