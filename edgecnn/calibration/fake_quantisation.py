"""Fake quantisation: running a graph in float, with the roundings that its int8 file will have.

That measures the error of each choice of a calibration, on a validation set of the images.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from edgecnn.calibration.scheme import (
    Affine,
    Form,
    IntegerLayer,
    Quantisation,
    dynamic_inputs,
    fake_dynamic,
)
from edgecnn.calibration.sensitivity import Measure
from edgecnn.core.arrays import Array, Feed
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor
from edgecnn.graph.parallel import each_image, workers_for
from edgecnn.graph.scaling import per_output

_MOST_FOR_VALIDATION, _ONE_IN = 16, 5
_MOST_TRIES = 8


def fake_quantised(graph: Graph, quantisation: Quantisation) -> Executor:
    tensors = quantisation.tensors
    constants = {
        name: tensors[name].dequantise(tensors[name].quantise(array))
        for name, array in graph.constants.items()
        if name in tensors
    }
    for node in graph.nodes:
        if layer := quantisation.layers.get(node.output):
            real = real_layer(node, layer, tensors.get(node.inputs[0]))
            constants.update(zip(node.inputs[1:], real, strict=True))

    def round_tensor(name: str, value: Tensor) -> Tensor:
        if name in quantisation.dynamic:
            return fake_dynamic(value, quantisation.dynamic[name])
        return tensors[name].fake_quantise(value) if name in tensors else value

    return Executor(graph, constants, round_tensor)


def real_layer(node: Node, layer: IntegerLayer, source: Affine | None) -> tuple[Array, Array]:
    """The weight and bias that the integers stand for. `source` is the input's scale."""
    weight = layer.weight * per_output(node, layer.scales, layer.weight.ndim)
    return weight, real_bias(layer, source)


def real_bias(layer: IntegerLayer, source: Affine | None) -> Array:
    if source is None or layer.bias.dtype != np.int32:
        return layer.bias
    return np.asarray(layer.bias * (layer.scales.astype(np.float64) * source.scale), np.float32)


@dataclass(frozen=True)
class Candidate:
    form: Form
    quantisation: Quantisation
    error: float


def lowest_error(*candidates: Candidate) -> Candidate:
    """The first of equals, so that a change must earn its place."""
    return min(candidates, key=lambda candidate: candidate.error)


def validation_split(images: Sequence[Feed]) -> tuple[Sequence[Feed], Sequence[Feed]]:
    """The images to make choices on, and those to measure them on. Very few must serve both."""
    count = min(len(images) // _ONE_IN, _MOST_FOR_VALIDATION)
    return images[: len(images) - count], images[-count:]


class Validation:
    def __init__(self, graph: Graph, images: Sequence[Feed], measure: Measure) -> None:
        self._images = list(images)
        self._measure = measure
        with workers_for(graph) as mapped:
            self._expected = list(mapped(Executor(graph).run, self._images))

    def run(self, form: Form, quantisation: Quantisation) -> Candidate:
        """Layers that `quantisation` lacks keep their float weights."""
        quantisation = replace(quantisation, dynamic=dynamic_inputs(form))
        simulate, count = fake_quantised(form.graph, quantisation), len(self._images)

        def error_in(index: int) -> float:
            pairs = zip(simulate.run(self._images[index]), self._expected[index], strict=True)
            residuals = self._measure([y.float() - x.float() for y, x in pairs])
            return sum(float(residual.double().square().sum()) for residual in residuals)

        error = sum(each_image(form.graph, error_in, range(count), "Measuring the error", count))
        return Candidate(form, quantisation, math.inf if math.isnan(error) else error)

    def snr_db(self, candidate: Candidate) -> float:
        parts = (
            y for outputs in self._expected for y in self._measure([y.float() for y in outputs])
        )
        signal = sum(float(y.double().square().sum()) for y in parts)
        return 10 * math.log10(max(signal / max(candidate.error, 1e-30), 1e-30))

    def improved(self, start: Candidate, proposed: dict[str, Affine]) -> Candidate:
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
