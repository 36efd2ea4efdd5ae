"""Holding an export to a limit on lost accuracy, with as little float as that takes."""

import logging
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from edgecnn.board.engine import Engine
from edgecnn.board.manifest import Accuracy, Manifest, MixedPrecision
from edgecnn.board.timing import median_times
from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.promote import ladder
from edgecnn.calibration.scheme import Quantisation
from edgecnn.core.errors import option
from edgecnn.evaluation import Evaluation, evaluation_for
from edgecnn.export.options import Options
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Graph
from edgecnn.runtime.heads import metric_title
from edgecnn.verification.errors import VerificationError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judge:
    """`source` is the source model's score. `max_drop` is in points, and None only reports."""

    max_drop: float | None
    evaluation: Evaluation
    source: float

    @staticmethod
    def of(source: Source, manifest: Manifest, options: Options) -> "Judge | None":
        if options.eval is None:
            return None
        evaluation = evaluation_for(manifest, options.eval, options.split)
        score = evaluation.score(source.run, "Evaluating the source")
        return Judge(options.max_drop, evaluation, score.value)

    def score(self, engine: Engine) -> Accuracy:
        score = self.evaluation.score(engine.infer, "Evaluating the exported model")
        return Accuracy(
            score.metric or self.evaluation.head.metric, score.images, self.source, score.value
        )

    def passes(self, accuracy: Accuracy) -> bool:
        return self.max_drop is None or _drop(accuracy) <= self.max_drop

    def failure(self, accuracy: Accuracy, advice: str) -> VerificationError:
        return VerificationError(
            f"The {metric_title(accuracy.metric)} falls from {accuracy.source:.2%} "
            f"to {accuracy.exported:.2%}: by {_drop(accuracy):.2f} points, where "
            f"{option('max_drop')} allows {self.max_drop:g}. {advice}"
        )


class Outcome(NamedTuple):
    quantisation: Quantisation
    accuracy: Accuracy
    mixed: MixedPrecision | None = None


def hold(
    judge: Judge,
    calibrator: Calibrator,
    load: Callable[[Quantisation], Engine],
    may_use_float: bool,
) -> Outcome:
    """All in integers if that passes, or else the first rung of the ladder that does.

    `load` writes a model file and opens it in its runtime.
    """
    graph, full = calibrator.form.graph, calibrator.quantise()
    baseline = load(full)
    first = judge.score(baseline)
    if judge.passes(first):
        return Outcome(full, first)
    rungs = ladder(graph, calibrator.form.scheme, calibrator.sites(full))
    others = (
        f"Calibrate on more images like the real ones, try {option('effort', 'best')}, or use a "
        f"higher {option('precision')}."
    )
    if not rungs:
        raise judge.failure(first, others)
    if not may_use_float:
        raise judge.failure(
            first,
            f"Add {option('allow_float')} to keep the most sensitive layers in float. {others}",
        )
    log.info(
        "int8 loses %.2f points. Looking for the fewest layers to keep in float.", _drop(first)
    )
    passed: dict[int, Outcome] = {}
    missed = [first]

    def attempt(rung: int) -> bool:
        quantisation = calibrator.quantise(rungs[rung])
        accuracy = judge.score(load(quantisation))
        kept = len(full.layers) - len(quantisation.layers)
        log.info("With %d of them, it loses %.2f.", kept, _drop(accuracy))
        if judge.passes(accuracy):
            passed.clear()  # bisection only moves down from a pass
            passed[rung] = Outcome(quantisation, accuracy)
        else:
            missed.append(accuracy)
        return rung in passed

    low, high = 0, 0
    while not attempt(high):
        if high == len(rungs) - 1:
            raise judge.failure(
                min(missed, key=_drop),
                f"That is the best with up to half of the layers in float. {others}",
            )
        low, high = high + 1, min(2 * high + 1, len(rungs) - 1)
    best = passed[bisect_left(range(high), True, low, key=attempt)]
    mixed = _mixed(graph, full, best.quantisation, first, baseline, load(best.quantisation))
    return Outcome(best.quantisation, best.accuracy, mixed)


def _drop(accuracy: Accuracy) -> float:
    return round(100 * (accuracy.source - accuracy.exported), 6)


def _mixed(
    graph: Graph, full: Quantisation, rest: Quantisation, first: Accuracy, *engines: Engine
) -> MixedPrecision:
    layers = [node for node in graph.nodes if node.output in full.layers]
    kept = [node for node in layers if node.output not in rest.layers]
    freed = full.tensors.keys() - rest.tensors.keys()
    names = [n.layer for n in graph.nodes if n in kept or (not kept and n.output in freed)]
    share = sum(map(graph.macs, kept)) / sum(map(graph.macs, layers))
    ratio = None if engines[0].info.stand_in else _slowdown(*engines)
    timed_on = ratio and engines[0].info.device
    return MixedPrecision(
        tuple(dict.fromkeys(names)), share, first.exported, ratio, timed_on or None
    )


def _slowdown(*engines: Engine) -> float:
    inputs = [engine.bundle.manifest.inputs for engine in engines]
    blanks = (tuple(np.zeros(x.stored_shape, x.dtype) for x in each) for each in inputs)
    before, after = median_times(list(map(partial, (e.run for e in engines), blanks)), 0.5)
    return round(after / before, 3)
