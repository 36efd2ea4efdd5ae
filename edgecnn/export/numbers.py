"""Calibrating a graph for a backend, by the measure that verification will apply."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from edgecnn.board.manifest import KEPT, Calibration, LayerError, Manifest
from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.effort import EFFORTS, Effort
from edgecnn.calibration.floats import before_logarithms, with_floats
from edgecnn.calibration.given import given_numbers
from edgecnn.calibration.gradients import Measure
from edgecnn.calibration.images import Images, ImageSets, run_all
from edgecnn.calibration.scheme import Form, Quantisation
from edgecnn.calibration.sensitivity import Site
from edgecnn.core.arrays import Array
from edgecnn.core.memory import give_back_memory
from edgecnn.export.checks import Checks
from edgecnn.export.draft import Draft
from edgecnn.export.gate import hold
from edgecnn.export.options import Job
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.runtime.heads import head_for
from edgecnn.verification.errors import listed
from edgecnn.verification.measure import judged_scales

log = logging.getLogger(__name__)

_FOR_MEASURE, _TO_ADAPT = 16, 64


def quantised(
    draft: Draft, images: ImageSets, job: Job, checks: Checks | None, scratch: Path
) -> Draft:
    """With the target's numbers, and the graph that they belong to."""
    sample, options, accuracy, mixed = images.calibration, job.options, None, None
    if not job.precision.integer:
        return draft.planned(Quantisation(), sample)
    if draft.steps is not None:
        return _as_given(draft, draft.steps, images)
    calibrator = _calibrator(draft, sample, EFFORTS[options.effort])
    draft, quantisation = replace(draft, graph=calibrator.form.graph), calibrator.quantise()
    if checks and draft.may_use_float(options):
        with checks.advice.given(None):
            quantisation, accuracy, _, mixed = hold(
                calibrator,
                lambda trial: draft.planned(trial, sample).trial(scratch),
                checks,
                {*draft.graph.inputs, *draft.graph.outputs.values()},
            )
    give_back_memory()
    errors = _layer_errors(draft.graph, calibrator.sites(quantisation))
    record = Calibration(
        len(sample), sample.generated, images.sha256, options.effort, mixed, errors
    )
    manifest = replace(draft.manifest, calibration=record)
    return replace(draft.planned(quantisation, sample), manifest=manifest, accuracy=accuracy)


def _as_given(draft: Draft, steps: Sequence[Array], images: ImageSets) -> Draft:
    form, sample = draft.backend.given_form(draft.graph), images.calibration
    quantisation, ranged = given_numbers(form, steps, sample)
    record = Calibration(len(sample) * ranged, sample.generated and ranged, images.sha256, KEPT)
    draft = replace(draft, graph=form.graph, manifest=replace(draft.manifest, calibration=record))
    return draft.planned(quantisation, sample)


def _calibrator(draft: Draft, images: Images, effort: Effort) -> Calibrator:
    backend = draft.backend
    graph = backend.adapt(draft.graph, images[:_TO_ADAPT], images.generated)

    crowded = [draft.manifest.outputs[index].name for index in sorted(draft.offsets.crowded)]

    def form_of(graph: Graph) -> Form:
        return with_floats(backend.form(graph), crowded, images[:_FOR_MEASURE])

    def opened(only: Collection[str] | None) -> Form | None:
        other = backend.open_gates(graph, only)
        more = only is not None or len(other.nodes) > len(graph.nodes)
        return form_of(other) if more else None

    samples = run_all(Executor(graph), images[:_FOR_MEASURE], "Looking at the outputs")
    measure = _measure(draft.manifest, draft.offsets.removed_from(samples))
    if before_logarithms(graph):
        log.warning("The model computes a log spectrum, which int8 cannot hold. It stays in float.")
    if crowded and backend.integer_outputs:
        log.warning(
            "%s varies little beside its distance from zero, so int8 would leave it few levels. "
            "It stays in float, with the layer that makes it.",
            listed(crowded),
        )
    return Calibrator(form_of(graph), images, effort, measure, images.generated, opened)


def _measure(manifest: Manifest, samples: Sequence[Array]) -> Measure:
    """Each part of each output counts alike, and a shift of all logits not at all."""
    weights = [
        torch.tensor(1 / judged_scales(tensor, values, head_for(manifest, index)))
        for index, (tensor, values) in enumerate(zip(manifest.outputs, samples, strict=True))
    ]
    return lambda outputs: [
        (y - y.mean() if manifest.head.softmax and not index else y) * weights[index]
        for index, y in enumerate(outputs)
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
