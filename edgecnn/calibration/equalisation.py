"""Cross-layer equalisation: a factor for each channel, so that all make good use of one int8 scale.

Raising a channel gives it more of the activation's levels and its weights fewer of theirs. The
noise that both roundings cause in the outputs is convex in the factors' logarithms, so its minimum
does not depend on how the channels happened to be scaled in training.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from edgecnn.calibration.fake_quantisation import Candidate
from edgecnn.calibration.observers import Observation, ObservedRange
from edgecnn.calibration.scheme import Form, rounded_tensors
from edgecnn.calibration.sensitivity import Probe, Traced, by_channel, noise_sites, sum_to, trace
from edgecnn.core.arrays import Array
from edgecnn.graph.channels import FIXED, Channels
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import as_tensor
from edgecnn.passes.gains import sections, size_of

_NORM = 4  # stands in for the maximum that sets a scale
_ROUNDS = 24
_WEIGHTS_COUNT = 4.0  # against a first-order estimate, chosen on held-out calibration photos
_DEEPEST = 256  # times a range, below zero: kernels overflow on sums that go much further
_HEADROOM = 1.6  # under a ReLU6's bound, for values that calibration did not see
_LARGEST_FACTOR = 1e6
# The noise is the same at any common factor, but runtimes take tiny scales for equal, or for zero.
_LEAST_REACH = 1e-2

_Term = tuple[dict[str, Tensor], str, Tensor]  # sums, a key of them, and what to add there


@dataclass(frozen=True)
class _Rounding:
    """Rows that each have one scale, set by `sizes` [sides, groups, rows, columns] times the
    columns' factors to the power `sign`. A row spans the largest of each side, such as below zero
    and above. Its noise is that span squared, times its entry in `rows`, times the sum of
    `columns`, which scale the other way. `sizes` is already raised to _NORM."""

    sizes: Tensor
    size_ids: Tensor
    rows: Tensor
    columns: Tensor
    column_ids: Tensor
    sign: int


def choose_factors(observation: Observation, probe: Probe) -> Array:
    """What to divide the values of each id by."""
    (graph, scheme), channels, observed = (
        observation.form,
        observation.channels,
        observation.observed,
    )
    ids = {name: torch.tensor(array) for name, array in channels.ids.items()}
    groups = [names for names in rounded_tensors(graph, scheme) if any(ids[n].any() for n in names)]
    static = scheme.layers.keys() - scheme.dynamic
    layers = [n for n in graph.nodes if n.output in static and ids[n.inputs[0]].any()]
    if not groups:
        return np.ones(channels.count, np.float32)
    moments = _Moments(graph, ids, [name for names in groups for name in names], layers)
    for terms in trace(graph, moments.names, probe, "Equalising the channels", moments.terms):
        moments.add(terms)
    reach = _reach(graph, ids, observed, channels.count)
    roundings = [_activation(names, observation, reach, moments) for names in groups]
    logs = _filling(roundings, channels.count)
    roundings += [_weights(observation.form, node, moments) for node in layers]
    least, most = _limits(channels, ids, observed, reach)
    logs = logs.clamp(least, most)
    for _ in range(_ROUNDS):
        logs = (logs + _step(roundings, logs)).clamp(least, most)
    return logs.exp().float().numpy()


def _reach(
    graph: Graph, ids: dict[str, Tensor], observed: dict[str, ObservedRange], count: int
) -> Tensor:
    """Each id's largest magnitude anywhere. That includes what its layer gave before an activation
    or a gate, which on other images may let it through."""
    peaks = {name: seen.peak for name, seen in observed.items()}
    before: dict[str, Tensor] = {}
    for node in graph.nodes:
        alike = [n for n in node.inputs if graph.shapes.get(n) == graph.shapes[node.output]]
        if node.weighted and node.output in peaks:
            before[node.output] = peaks[node.output]
        elif node.pointwise and (source := next((n for n in alike if n in before), None)):
            gains = graph.constants.get(node.inputs[-1]) if node.op == "Mul" else None
            before[node.output] = before[source] * (1 if gains is None else as_tensor(gains).abs())
    reach = torch.zeros(count)
    for name, peak in (*peaks.items(), *before.items()):
        if peak.shape == ids[name].shape:
            reach.scatter_reduce_(0, ids[name].ravel(), peak.ravel(), "amax")
    return reach


class _Moments:
    """Sums over the images, by channel."""

    def __init__(
        self, graph: Graph, ids: dict[str, Tensor], tensors: list[str], layers: list[Node]
    ) -> None:
        self._graph, self.ids, self._tensors, self._layers = graph, ids, tensors, layers
        self.names = {*tensors, *(name for n in layers for name in (n.inputs[0], n.output))}
        self.names -= graph.constants.keys()
        self.influence: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        self.output_influence: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        self.power: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        self.images = 0

    def terms(self, traced: Traced) -> list[_Term]:
        """One image's."""
        found = []
        for name in traced.keys() & self._tensors:
            x, g = traced[name]
            # An exact zero is not rounded, but the channel may fire on other images.
            energy = g.square() * torch.where(x == 0, 0.02, 1.0)
            found.append((self.influence, name, sum_to(energy, self.ids[name].shape)))
        for node in self._layers:
            name, axis = node.output, self._graph.channel_axis(node)
            x, g = by_channel(traced[node.inputs[0]][0], axis), by_channel(traced[name][1], axis)
            found.append((self.power, name, x.square().mean(1)))
            found.append((self.output_influence, name, g.square().sum(1)))
        return found

    def add(self, terms: list[_Term]) -> None:
        self.images += 1
        for sums, name, value in terms:
            sums[name] = sums[name] + value


def _activation(
    names: Sequence[str], observation: Observation, reach: Tensor, moments: _Moments
) -> _Rounding:
    ids, observed, scheme = moments.ids, observation.useful, observation.form.scheme

    def joined(parts: list[Tensor]) -> Tensor:
        return torch.cat([part.reshape(1, -1) for part in parts], 1)

    sides = torch.stack([joined([observed[n].typical[side] for n in names]) for side in (0, 1)])
    sizes = sides.double().amax(0)
    influence = joined([moments.influence[n].expand(ids[n].shape) for n in names]).double()
    # A channel that stayed dark is given the size at which it would matter as others do.
    effects = sizes * influence.sqrt()
    usual = effects.square().mean().sqrt()
    floor = usual / influence.sqrt()
    own = joined([ids[name] for name in names])
    sizes = sizes.maximum(floor.fmin(reach[own])).maximum(reach[own] / _DEEPEST)
    # One that bore on nothing in these few images is not given up: it may matter in the next.
    # That does not go for one that weight decay has killed, which no factor could bring back.
    alive = sizes * _LARGEST_FACTOR > sizes.max()
    influence = (effects.maximum(usual * alive) / sizes).square().nan_to_num(0, 0, 0)
    if scheme.grid == "symmetric":
        sides = 2 * sizes[None]
    else:
        sides = torch.stack([sides[0].double(), sides[1].maximum(sizes * (sizes > sides.amax(0)))])
    rows = torch.tensor([[255**-2.0]], dtype=torch.float64) * 4
    return _Rounding(sides[:, :, None] ** _NORM, own, rows, influence, own, -1)


def _weights(form: Form, node: Node, moments: _Moments) -> _Rounding:
    (graph, scheme), ids = form, moments.ids
    weight, groups = as_tensor(graph.constants[node.inputs[1]]), node.attrs.get("group", 1)
    taps = math.prod(weight.shape[2:])
    weight = weight.reshape(groups, len(weight) // groups, weight.shape[1], taps)
    weight = weight.transpose(1, 2) if node.facts.weight_axis else weight
    stride = max(1, weight.shape[1] // 256)  # some rows speak for all
    sizes = weight[:, ::stride].abs().amax(3).double()
    rows = moments.output_influence[node.output].reshape(groups, -1)[:, ::stride].double() * stride
    power = moments.power[node.output].reshape(groups, -1).double() * taps / moments.images
    own = ids[node.inputs[0]].ravel().expand(power.numel()).reshape(groups, -1)
    rows = rows * _WEIGHTS_COUNT / scheme.layers[node.output] ** 2
    return _Rounding(sizes[None] ** _NORM, own, rows, power, own, 1)


def _filling(activations: list[_Rounding], count: int) -> Tensor:
    """The start: every channel as large as the largest of its tensor."""
    logs = torch.zeros(count, dtype=torch.float64)
    for r in activations:
        relative = ((r.sizes.amax(0) / r.sizes.max()).log() / _NORM).ravel().nan_to_num(0, 0, 0)
        logs.scatter_reduce_(0, r.size_ids.ravel(), relative, "amax", include_self=False)
    return logs


def _step(roundings: list[_Rounding], logs: Tensor) -> Tensor:
    """Towards where the noise that grows with each factor balances the noise that falls with it."""
    slopes = {sign: torch.zeros_like(logs) for sign in (1, -1)}
    for r in roundings:
        stretch = (r.sign * _NORM * logs[r.size_ids]).exp()
        norms = (r.sizes @ stretch[..., None])[..., 0].clamp(min=1e-300)
        columns = r.columns * (-2 * r.sign * logs[r.column_ids]).exp()
        sides = norms ** (1 / _NORM)
        squares = r.rows * sides.sum(0) ** 2
        pulls = r.rows * sides.sum(0) * sides / norms
        shares = (pulls[:, :, None] @ r.sizes)[:, :, 0].sum(0) * stretch
        slopes[r.sign].index_add_(0, r.size_ids.ravel(), (shares * columns.sum(1, True)).ravel())
        slopes[-r.sign].index_add_(
            0, r.column_ids.ravel(), (columns * squares.sum(1, True)).ravel()
        )
    step = (slopes[-1].log() - slopes[1].log()) / (_NORM + 2)
    return step.nan_to_num(0, 1, 0)


def _limits(
    channels: Channels, ids: dict[str, Tensor], observed: dict[str, ObservedRange], reach: Tensor
) -> tuple[Tensor, Tensor]:
    """The least and the greatest logarithm of each factor."""
    least = torch.full((channels.count,), -math.log(_LARGEST_FACTOR), dtype=torch.float64)
    most = (reach.double() / _LEAST_REACH).clamp(1, _LARGEST_FACTOR).log()
    pinned = [torch.tensor([FIXED])]
    for name, ceiling in channels.ceilings.items():
        fill = (observed[name].high * _HEADROOM / ceiling).double().ravel()
        least = least.scatter_reduce(0, ids[name].ravel(), fill.log(), "amax")
        pinned.append(ids[name].ravel()[fill > 1])
    least[torch.cat(pinned)] = most[torch.cat(pinned)] = 0
    return least, most


def worth_of_gains(plain: Candidate, with_gains: Candidate, probe: Probe) -> dict[str, float]:
    """Gains take time in every frame, by the size of their feature map. So this gives each section
    the share of the noise that they spare there, over the map's share of all values."""
    graph = plain.form.graph
    starts = set(sections(graph).values()) - {""}
    (before, few), (after, many) = (
        _by_section(each, starts, probe) for each in (plain, with_gains)
    )
    price = max(after.total(), 1e-30) / max(sum(size_of(graph, name) for name in starts), 1)
    return {
        name: (before[name] - after[name]) / (price * size_of(graph, name))
        for name in starts
        if many[name] > few[name]
    }


def _by_section(
    candidate: Candidate, starts: Collection[str], probe: Probe
) -> tuple[Counter[str], Counter[str]]:
    """Each section's noise, and its number of operators."""
    places, noise = sections(candidate.form.graph, starts), Counter[str]()
    for site in noise_sites(candidate.form, candidate.quantisation, probe, False):
        noise[places.get(site.name, "")] += site.noise  # type: ignore[assignment]
    return noise, Counter(places.values())
