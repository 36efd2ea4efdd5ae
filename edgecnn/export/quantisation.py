"""Quantising a graph for a backend, by the measure that verification will apply."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import torch

from edgecnn.board.manifest import PREQUANTISED, Calibration, LayerError, Manifest
from edgecnn.calibration.calibrate import Calibrator, is_large
from edgecnn.calibration.effort import EFFORTS, Effort
from edgecnn.calibration.images import Images, ImageSets, run_all
from edgecnn.calibration.mixed_precision import spectrum_front, with_floats
from edgecnn.calibration.observers import observe
from edgecnn.calibration.prequantised import prequantised_numbers
from edgecnn.calibration.scheme import Form, Quantisation
from edgecnn.calibration.sensitivity import Measure, Site
from edgecnn.core.arrays import Array
from edgecnn.core.errors import TooLarge
from edgecnn.core.memory import give_back_memory, reusing_memory
from edgecnn.export.checks import Checks
from edgecnn.export.mixed_precision import fewest_in_float
from edgecnn.export.options import Job
from edgecnn.export.target_model import TargetModel
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.passes.bands import in_bands, stretches
from edgecnn.passes.gains import add_gains, split_products
from edgecnn.passes.softmax import refine_softmaxes
from edgecnn.runtime.heads import head_for
from edgecnn.verification.errors import listed
from edgecnn.verification.sqnr import judged_scales

log = logging.getLogger(__name__)

_FOR_MEASURE, _FOR_SOFTMAXES = 16, 64
_WORTH_A_SLOW_GAIN, _DIRE = 10, 100  # as `worth_of_gains` counts
_LIGHT = 64 << 20  # bytes of weights: copies of more would leave large holes in a heap


def quantised(
    model: TargetModel, images: ImageSets, job: Job, checks: Checks | None, scratch: Path
) -> TargetModel:
    """With the target's numbers, and the graph that they belong to."""
    sample, options, accuracy, mixed = images.calibration, job.options, None, None
    if not job.precision.integer:
        return model.planned(Quantisation(), sample)
    if model.weight_scales is not None:
        return _prequantised(model, model.weight_scales, images)
    if options.allow_float is not False:
        _warn_of_floats(model)
    calibrator = model.calibrator or calibrator_for(model, sample, EFFORTS[options.effort], job)
    model = replace(model, graph=calibrator.form.graph, calibrator=None)
    quantisation = calibrator.quantise()
    if checks and model.may_use_float(options):
        with checks.advice.given(None):
            quantisation, accuracy, _, mixed = fewest_in_float(
                calibrator,
                lambda trial: model.planned(trial, sample).trial(scratch),
                checks,
                {*model.graph.inputs, *model.graph.outputs.values()},
            )
    give_back_memory()
    errors = _layer_errors(model.graph, calibrator.sites(quantisation))
    record = Calibration(
        len(sample), sample.generated, images.sha256, options.effort, mixed, errors, model.regions
    )
    manifest = replace(model.manifest, calibration=record)
    return replace(model.planned(quantisation, sample), manifest=manifest, accuracy=accuracy)


def _prequantised(
    model: TargetModel, weight_scales: Sequence[Array], images: ImageSets
) -> TargetModel:
    form, sample = model.backend.form(model.graph, prequantised=True), images.calibration
    quantisation, ranged = prequantised_numbers(form, weight_scales, sample)
    record = Calibration(
        len(sample) * ranged, sample.generated and ranged, images.sha256, PREQUANTISED
    )
    model = replace(model, graph=form.graph, manifest=replace(model.manifest, calibration=record))
    return model.planned(quantisation, sample)


def calibrator_for(model: TargetModel, images: Images, effort: Effort, job: Job) -> Calibrator:
    backend, graph = model.backend, model.graph
    if backend.integer_outputs:
        graph = refine_softmaxes(graph, images[:_FOR_SOFTMAXES], images.generated)
    floats = job.options.allow_float is not False

    def form_of(graph: Graph) -> Form:
        form = backend.form(graph)
        return with_floats(form, _crowded(model), images[:_FOR_MEASURE]) if floats else form

    def with_gains(worth: Mapping[str, float] | None) -> Form | None:
        add = split_products if backend.rounds_before_activations else add_gains
        if worth is None:
            other = add(graph, None)
            useful = len(other.nodes) > len(graph.nodes) and _fits(model, other)
            return form_of(other) if useful else None
        if backend.slow_gains and is_large(graph):
            return form_of(_with_few_gains(graph, worth, images))
        return form_of(add(graph, {name for name, value in worth.items() if value > 1}))

    samples = run_all(Executor(graph), images[:_FOR_MEASURE], "Looking at the outputs")
    measure = _measure(model.manifest, model.offsets.removed_from(samples))
    form = form_of(graph)
    if form.scheme.dynamic:  # its activations are applied in float, and need no gains
        return Calibrator(form, images, effort, measure, images.generated)
    form = (with_gains(None) if job.every_gain else None) or form
    with reusing_memory() if graph.nbytes < _LIGHT else nullcontext():
        return Calibrator(form, images, effort, measure, images.generated, with_gains)


def _with_few_gains(graph: Graph, worth: Mapping[str, float], images: Images) -> Graph:
    """And with bands in their place, where those can be had and the need is not dire."""
    banded = {name for name in stretches(graph) if 1 < worth.get(name, 0) < _DIRE}
    shapes = {name: (1, graph.shapes[name][1], 1, 1) for name in banded}
    observed = observe(graph, shapes, images[:_FOR_MEASURE], "Calibrating")
    kept = {name for name, value in worth.items() if value > _WORTH_A_SLOW_GAIN} - banded
    peaks = {name: seen.high.numpy().ravel() for name, seen in observed.items()}
    return in_bands(split_products(graph, kept), peaks)


def _crowded(model: TargetModel) -> list[str]:
    return [model.manifest.outputs[index].name for index in sorted(model.offsets.crowded)]


def _warn_of_floats(model: TargetModel) -> None:
    if spectrum_front(model.graph):
        log.warning("The model computes a spectrum, which int8 cannot hold. It stays in float.")
    if (crowded := _crowded(model)) and model.backend.integer_outputs:
        log.warning(
            "%s varies little beside its distance from zero, so int8 would leave it few levels. "
            "It stays in float, with the layer that makes it.",
            listed(crowded),
        )


def _fits(model: TargetModel, with_gains: Graph) -> bool:
    try:
        model.backend.sized_for(with_gains, model.manifest)
    except TooLarge:
        log.warning(
            "The gains that keep its activations accurate would not fit, so it does without. More "
            "memory, or a smaller input, would make room for them."
        )
        return False
    return True


def _measure(manifest: Manifest, samples: Sequence[Array]) -> Measure:
    """Each part of each output counts alike, and a shift of all logits not at all."""
    heads = [head_for(manifest, index) for index in range(len(samples))]
    weights = [torch.tensor(1 / x) for x in map(judged_scales, manifest.outputs, samples, heads)]
    return lambda outputs: [
        head.centred(y[None])[0] * weight
        for y, head, weight in zip(outputs, heads, weights, strict=False)
    ]


def _layer_errors(graph: Graph, sites: Sequence[Site]) -> tuple[LayerError, ...]:
    """Each of the user's layers with its share of the noise, worst first."""
    producers, total = graph.producers(), sum(site.noise for site in sites) or 1
    shares: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for site in sites:
        layer = producers[site.name].layer if site.name in producers else site.name
        shares[layer or site.name][not site.weights] += site.noise / total
    ranked = sorted(shares.items(), key=lambda item: -sum(item[1]))
    return tuple(LayerError(name, round(w, 5), round(a, 5)) for name, (w, a) in ranked)
