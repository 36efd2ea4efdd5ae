"""Observers: what the float graph's tensors hold, and the range that each scale should cover.

Min/max observers gather each channel's range, one image at a time. A range ends where the function
that reads the tensor goes flat. No gradient finds that bound: it is zero all along the flat part,
and so calls it harmless to clip such a value to anywhere, even to where the function is steep.

A histogram observer then narrows each range by the error that it causes in the outputs. A narrower
range rounds more finely and clips more. Rounding errors are independent, and add in power. Those of
clipping share a sign, so within a channel they add in amplitude.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgecnn.calibration.scheme import Affine, Form, Grid, Scheme, never_clipped, rounded_tensors
from edgecnn.calibration.sensitivity import (
    Probe,
    Traced,
    by_channel,
    channel_axis,
    reduced_axes,
    trace,
)
from edgecnn.core.arrays import Array, Feed, Shape
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.graph.channels import Channels, find_channels
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor, as_tensor
from edgecnn.graph.parallel import each_image

Interval = tuple[float, float]
Extremes = dict[str, tuple[Tensor, Tensor]]  # of each tensor, for one image

_FLAT = 1 / 512  # half of a step of a gate in int8
_POINTS = 4097

_BINS = 128
_WIDEST = 2  # times what was seen
_TAIL_START = 0.75
_NARROWEST = 1 / 16  # past this, a gradient no longer tells what clipping does


@dataclass(frozen=True)
class ObservedRange:
    """A tensor's least and greatest values, for each channel or for the whole.

    `typical` holds how far the images go below zero, and then how far above. Each is the geometric
    mean of the furthest, which new images hardly repeat, and the root mean square, which hides a
    channel that seldom fires.
    """

    low: Tensor
    high: Tensor
    typical: Tensor

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.low.min()), float(self.high.max())

    @property
    def peak(self) -> Tensor:
        return torch.maximum(-self.low, self.high)

    def divided(self, factors: Tensor) -> "ObservedRange":
        return ObservedRange(self.low / factors, self.high / factors, self.typical / factors)

    def covering(self, other: "ObservedRange") -> "ObservedRange":
        return ObservedRange(
            self.low.minimum(other.low), self.high.maximum(other.high), self.typical
        )

    def within(self, low: float, high: float) -> "ObservedRange":
        sides = torch.stack([self.typical[0].clamp(max=-low), self.typical[1].clamp(max=high)])
        return ObservedRange(self.low.clamp(low, high), self.high.clamp(low, high), sides)


def observe(
    graph: Graph, shapes: Mapping[str, Shape], images: Sequence[Feed], description: str
) -> dict[str, ObservedRange]:
    """The range of each named activation or constant, reduced to the shape given for it."""
    constants = ((name, as_tensor(x)) for name, x in graph.constants.items() if name in shapes)
    fixed = {name: _finite(name, x, shapes[name]) for name, x in constants}
    executor, names = Executor(graph), [*graph.inputs, *graph.producers()]
    names = [name for name in names if name in shapes]

    def extremes(image: Feed, careful: bool = False) -> Tensor:
        seen: Extremes = {}

        def note(name: str, x: Tensor) -> Tensor:
            if name in shapes:
                seen[name] = _finite(name, x, shapes[name]) if careful else _ends(x, shapes[name])
            return x

        executor.with_hook(note)(image)
        joined = _joined(seen)
        return joined if careful or joined.isfinite().all() else extremes(image, careful=True)

    found = _ranges({name: shapes[name] for name in fixed}, [_joined(fixed)]) if fixed else {}
    if not (names and images):
        return found
    each = each_image(graph, extremes, images, description, len(images))
    return found | _ranges({name: shapes[name] for name in names}, each)


def _ranges(shapes: Mapping[str, Shape], images: Iterable[Tensor]) -> dict[str, ObservedRange]:
    count = 0
    least, most, power = torch.tensor(math.inf), torch.tensor(-math.inf), torch.tensor(0.0)
    for low, high in images:
        least, most = least.minimum(low), most.maximum(high)
        power, count = power + _sides(low, high).square(), count + 1
    typical = ((power / count).sqrt() * _sides(least, most)).sqrt().float()
    sizes = list(map(math.prod, shapes.values()))
    parts = (x.split_with_sizes(sizes, -1) for x in (least, most, typical))
    return {
        name: ObservedRange(low.view(shape), high.view(shape), sides.reshape(2, *shape))
        for (name, shape), low, high, sides in zip(shapes.items(), *parts, strict=True)
    }


def _joined(seen: Extremes) -> Tensor:
    """All tensors' channels go in one row, since a step for each would outlast the model."""
    sides = ([x[side].numpy().ravel() for x in seen.values()] for side in (0, 1))
    return torch.from_numpy(np.stack([np.concatenate(side) for side in sides])).float()


def _ends(value: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """In as few calls of torch as can be: at each, threads wait for each other."""
    axes = reduced_axes(value, shape)
    return (value.amin(axes), value.amax(axes)) if axes else (value, value)


def _sides(low: Tensor, high: Tensor) -> Tensor:
    return torch.stack([-low, high]).clamp(min=0).double()


def _finite(name: str, value: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """Minus infinity is the padding for a max-pool, which any scale can hold."""
    if value.isnan().any() or value.isposinf().any():
        raise EdgeCNNError(
            f"The float model gives NaN or infinity at '{name}'. Check its weights, and that "
            f"{option('scale')}, {option('mean')} and {option('std')} are those that it was "
            "trained with."
        )
    return _ends(value.nan_to_num(neginf=0), shape)


def saturations(graph: Graph, observed: Mapping[str, ObservedRange]) -> dict[str, Interval]:
    """For the tensors that have any. A side on which the function keeps rising is infinite."""
    found = {name: (low, math.inf) for name, low in gated(graph)}
    sole = graph.sole_readers()
    for node in reversed(graph.nodes):
        # Tensors that stay in float are not observed, as in a user's decoding.
        for name in (x for x in node.inputs if x in sole and node.output in graph.exact):
            if node.op == "Sigmoid":
                found[name] = math.log(_FLAT), -math.log(_FLAT)
            elif (node.moves or node.op == "Exact") and node.output in found:
                found[name] = found[node.output]
        for name in (name for name in node.inputs if name in observed and name in sole):
            if node.pointwise and node.inputs == [name] and node.op != "Exact":
                found[name] = _flat_beyond(node, *observed[name].bounds)
            elif node.moves and node.output in found:
                found[name] = found[node.output]
    return {n: b for n, b in found.items() if n in observed and b != (-math.inf, math.inf)}


def _flat_beyond(node: Node, low: float, high: float) -> Interval:
    x = torch.linspace(low, high, _POINTS)
    y = node.run(x)
    # A function that grows without bound would make the dip of a SiLU look flat.
    tolerance = _FLAT * min(float(y.max() - y.min()), 1)
    if not tolerance > 0:
        return -math.inf, math.inf
    first, last = (int(((y - y[end]).abs() > tolerance).nonzero()[end]) for end in (0, -1))
    slopes = y.diff().abs()
    gentle = slopes < slopes.max() / 2
    return (
        min(float(x[max(first - 1, 0)]), 0) if gentle[0] else -math.inf,
        max(float(x[min(last + 1, _POINTS - 1)]), 0) if gentle[-1] else math.inf,
    )


def gated(graph: Graph) -> Iterator[tuple[str, float]]:
    """Each x that is read only as x · gate(gain · x + shift), and where the gate shuts."""
    producers, readers = graph.producers(), graph.readers()
    for product in (node for node in graph.nodes if node.op == "Mul"):
        x, gate = product.inputs[0], producers.get(product.inputs[1])
        if gate is None or (shut := _shut(gate)) is None:
            continue
        if gate.inputs[0] == x and set(readers[x]) == {gate, product}:
            yield x, shut
        opening = producers.get(gate.inputs[0])
        if opening and set(readers[x]) == {opening, product} and graph.is_depthwise(opening):
            gains, shifts = (graph.constants[name] for name in opening.inputs[1:])
            if gains.size == len(gains) and (gains > 0).all():
                yield x, min(float(((shut - shifts) / gains.ravel()).min()), 0)


def _shut(gate: Node) -> float | None:
    """The input under which the node gives zero, if it is a gate."""
    if gate.op == "HardSigmoid" and (alpha := gate.attrs.get("alpha", 0.2)) > 0:
        return float(-gate.attrs.get("beta", 0.5) / alpha)
    if gate.op == "Clip" and gate.attrs["min"] == 0:
        return 0.0
    return math.log(_FLAT) if gate.op == "Sigmoid" else None


@dataclass(frozen=True)
class Observation:
    """A form's tensors by channel. `useful` is the part of `observed` within the `saturations`."""

    form: Form
    channels: Channels
    observed: dict[str, ObservedRange]
    saturations: dict[str, Interval]
    useful: dict[str, ObservedRange]


def observe_channels(form: Form, images: Sequence[Feed], most: int) -> Observation:
    """Up to `most` of the images, the first, will serve to choose the ranges."""
    (graph, scheme), channels = form, find_channels(form.graph)
    names = (*scheme.tensors, *channels.ceilings, *scheme.layers)
    shapes = {name: channels.ids[name].shape for name in names}
    # Channels are sized on other images than the ranges are, which so meet new peaks too.
    split = min(most, len(images) // 2)
    observed = observe(graph, shapes, images[split:], "Calibrating")
    others = observe(graph, shapes, images[:split], "Calibrating")
    observed |= {name: observed[name].covering(other) for name, other in others.items()}
    flat = saturations(graph, observed)
    useful = observed | {name: observed[name].within(*flat[name]) for name in flat}
    return Observation(form, channels, observed, flat, useful)


def covering_scales(scheme: Scheme, observed: dict[str, ObservedRange]) -> dict[str, Affine]:
    """The scales that clip nothing that was seen."""
    scales: dict[str, Affine] = {}
    for group in scheme.groups:
        fixed = next((scheme.fixed[name] for name in group if name in scheme.fixed), None)
        scales |= dict.fromkeys(
            group, fixed or Affine.covering(*_bounds(group, observed), scheme.grid)
        )
    return scales


def best_scales(observation: Observation, probe: Probe) -> dict[str, Affine]:
    """A side that saturates is left alone: its range already ends where values stop mattering."""
    (graph, scheme), observed, saturations = (
        observation.form,
        observation.useful,
        observation.saturations,
    )
    whole = never_clipped(graph, scheme)
    errors = {
        (group, names): _HistogramObserver(*_bounds(group, observed))
        for group, names in zip(scheme.groups, rounded_tensors(graph, scheme), strict=True)
        if whole.isdisjoint(group)
    }
    wanted = {name for _, names in errors for name in names}

    def effects(traced: Traced) -> list[tuple[_HistogramObserver, _Effect]]:
        return [
            (error, error.effect(*traced[name], channel_axis(graph, name)))
            for (_, names), error in errors.items()
            for name in names
        ]

    for found in trace(graph, wanted, probe, "Choosing the ranges", effects):
        for error, effect in found:
            error.add(effect)
    scales = covering_scales(scheme, observed)
    for (group, _), error in errors.items():
        if error.influence > 0:
            flat = [saturations[name] for name in group if name in saturations]
            low, high = (any(math.isfinite(bounds[side]) for bounds in flat) for side in (0, 1))
            scales |= dict.fromkeys(group, error.best(scheme.grid, low, high))
    return scales


def _bounds(group: Sequence[str], observed: dict[str, ObservedRange]) -> tuple[float, float]:
    lows, highs = zip(*(observed[name].bounds for name in group), strict=True)
    return min(*lows, 0.0), max(*highs, 0.0)


class _Effect(NamedTuple):
    """What one image adds to a _HistogramObserver."""

    influence: float
    low: float
    high: float
    below: Array
    above: Array


class _HistogramObserver:
    """For one scale: the noise of rounding per squared step, and that of clipping at each edge."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high, self.width = low, high, max(high - low, 1e-12) / _BINS
        self.influence = 0.0
        self.below, self.above = np.zeros((2, _BINS + 1))
        self.lows: list[float] = []
        self.highs: list[float] = []

    def effect(self, x: Tensor, gradient: Tensor, axis: int) -> _Effect:
        x, gradient = by_channel(x, axis), by_channel(gradient, axis)
        # No value is off by more than itself, however strongly a dead channel is amplified.
        share = x.div(self.width / 8).clamp_(-1, 1)
        influence = float(share.mul_(gradient).square_().sum())
        bins = x.sub(self.low).div_(self.width).clamp_(0, _BINS - 1).long()
        sums = torch.zeros(len(x), _BINS).scatter_add_(1, bins, gradient)
        low, high = max(float(x.amin()), self.low), float(x.amax())
        return _Effect(influence, low, high, self._clipped(sums), self._clipped(sums.flip(1)))

    def add(self, effect: _Effect) -> None:
        self.influence += effect.influence
        self.lows.append(effect.low)
        self.highs.append(effect.high)
        self.below += effect.below
        self.above += effect.above

    def _clipped(self, sums: Tensor) -> Array:
        """The noise of moving all that lies before each edge to that edge."""
        passed = sums.cumsum(1)
        moved = (passed.cumsum(1) - passed / 2) * self.width
        return np.concatenate([[0], moved.square().sum(0).numpy()])

    def best(self, grid: Grid, keep_low: bool, keep_high: bool) -> Affine:
        span = self.width * _BINS
        steps = np.arange(_BINS * _WIDEST + 1) * self.width
        depths, heights = (
            steps[steps <= bound * _WIDEST + 1e-12] for bound in (-self.low, self.high)
        )
        depths = np.array([-self.low]) if keep_low else depths
        heights = np.array([self.high]) if keep_high else heights
        if grid == "symmetric":
            depths = heights = steps[steps >= max(depths[0], heights[0])]
        else:
            depths, heights = (side.ravel() for side in np.meshgrid(depths, heights))
        noise = ((depths + heights) / 255) ** 2 / 12 * self.influence
        noise += self._expected(self.below, -self.low, np.negative(self.lows), depths)
        noise += self._expected(self.above, self.high, np.array(self.highs), heights)
        index = np.argmin(np.where(depths + heights >= _NARROWEST * span, noise, np.inf))
        return Affine.covering(-float(depths[index]), float(heights[index]), grid)

    def _expected(self, seen: Array, bound: float, peaks: Array, limits: Array) -> Array:
        """The noise of clipping one side at each of `limits`, on images yet to come.

        Some of those will go further than any so far. Past its upper quartile, the images' peaks
        are taken to thin out exponentially, and the noise falls no faster than they do.
        """
        edges = bound - self.width * np.arange(_BINS + 1)
        seen = np.maximum.accumulate(seen)  # errors may cancel, but clipping more is not safer
        noise = np.interp(limits, edges[::-1], seen[::-1])
        start = np.quantile(peaks, _TAIL_START)
        decay = np.mean(peaks[peaks >= start] - start)
        if decay < self.width:
            return np.asarray(noise)
        first = np.interp(start, edges[::-1], seen[::-1])
        tail = first * np.exp(np.minimum(start - limits, 0) / decay)
        return np.asarray(np.maximum(noise, tail))
