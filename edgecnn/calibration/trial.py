"""The measured error of a choice: the simulation against the float model, on images set aside."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from edgecnn.calibration.gradients import Measure
from edgecnn.calibration.scheme import Affine, Form, Quantisation
from edgecnn.calibration.simulate import simulator
from edgecnn.core.arrays import Feed
from edgecnn.core.progress import track
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor

_MOST_ASIDE, _SHARE_ASIDE = 16, 5
_MOST_TRIES = 8


@dataclass(frozen=True)
class Candidate:
    form: Form
    quantisation: Quantisation
    error: float


def least(*candidates: Candidate) -> Candidate:
    """The first of equals, so that a change must earn its place."""
    return min(candidates, key=lambda candidate: candidate.error)


def set_aside(images: Sequence[Feed]) -> tuple[Sequence[Feed], Sequence[Feed]]:
    """The images to make choices on, and those to measure them on. Very few must serve both."""
    count = min(len(images) // _SHARE_ASIDE, _MOST_ASIDE)
    return images[: len(images) - count], images[-count:]


class Trial:
    def __init__(self, graph: Graph, images: Sequence[Feed], measure: Measure) -> None:
        self._images = list(images)
        self._measure = measure
        with torch.no_grad():
            self._expected = list(map(Executor(graph).run, self._images))

    @torch.no_grad()
    def run(self, form: Form, quantisation: Quantisation) -> Candidate:
        """Layers that `quantisation` lacks keep their float weights."""
        simulate, error = simulator(form.graph, quantisation), 0.0
        images = track(self._images, "Measuring the error", len(self._images))
        for image, expected in zip(images, self._expected, strict=True):
            misses = [
                y.float() - x.float() for y, x in zip(simulate.run(image), expected, strict=True)
            ]
            error += sum(float(miss.double().square().sum()) for miss in self._measure(misses))
        return Candidate(form, quantisation, math.inf if math.isnan(error) else error)

    def sift(self, start: Candidate, proposed: dict[str, Affine]) -> Candidate:
        """`start` with those of the proposed scales that lower the error. All are tried at once,
        and a set that fails is tried again in halves."""
        scales = start.quantisation.tensors
        changed = [g for g in start.form.scheme.groups if proposed[g[0]] != scales[g[0]]]
        best, queue = start, [changed] if changed else []
        for _ in range(_MOST_TRIES):
            if not queue:
                break
            groups = queue.pop(0)
            scales = best.quantisation.tensors | {n: proposed[n] for group in groups for n in group}
            tried = self.run(start.form, Quantisation(scales))
            if tried.error < best.error:
                best = tried
            elif half := len(groups) // 2:
                queue += [groups[:half], groups[half:]]
        return best
