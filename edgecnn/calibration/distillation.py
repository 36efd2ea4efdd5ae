"""Distillation: learning ranges, factors and weights, with the float model as the teacher.

Gradients pass each rounding as in Esser et al., "Distilled Step Size Quantization" (2020). Weights
stay in float, since GPTQ afterwards loses less.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from edgecnn.calibration.fake_quantisation import fake_quantised
from edgecnn.calibration.scheme import Affine, Form, Quantisation, never_clipped, rounded_tensors
from edgecnn.calibration.sensitivity import Probe, by_channel, reduce_to
from edgecnn.core.arrays import Array, Feed
from edgecnn.core.progress import track
from edgecnn.graph.channels import FIXED, find_channels, rescale
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor, as_tensor

_RATES = {"scales": 2e-3, "zeros": 5e-4, "factors": 4e-3, "biases": 1e-4, "weights": 2.4e-4}
_RANGES_SETTLE = 0.8  # of the steps: the biases need the rest, to catch up with the last roundings
_FOR_UNITS = 8

_WARM_UP = 30
_FEWEST_STEPS = 200
# What a step costs for each activation and for each weight, in multiply-adds.
_PER_VALUE, _PER_WEIGHT = 150, 50


@dataclass(frozen=True)
class Distilled:
    """`form` computes the model's function. `weights` are the learned ones, and biases, for it."""

    form: Form
    weights: dict[str, Array]
    scales: dict[str, Affine]


class _Round(torch.autograd.Function):
    """To 256 levels that are `step` apart. The first is `lowest` steps from zero."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, step: Tensor, lowest: Tensor) -> Tensor:
        ctx.low = low = round(float(lowest))
        exact = (x * (1 / step)).clamp_(low - 1, low + 256)
        levels = exact.clamp(low, low + 255).round_()
        ctx.save_for_backward(exact, levels, step)
        return levels * step

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        [gradient], (exact, levels, step) = gradients, ctx.saved_tensors
        inside = torch.ops.aten.hardtanh_backward(gradient, exact, ctx.low - 0.5, ctx.low + 255.5)
        by_step = (gradient * levels).addcmul_(inside, exact, value=-1)
        clipped = reduce_to(gradient - inside, step.shape, torch.sum)
        return inside, reduce_to(by_step, step.shape, torch.sum), (clipped * step).sum()


class Student:
    """Each parameter starts at zero, and is a change in units of what it changes."""

    def __init__(
        self,
        form: Form,
        scales: dict[str, Affine],
        fitted: Mapping[str, Array],
        images: Sequence[Feed],
    ) -> None:
        graph, scheme = form
        self._form, self._channels = form, find_channels(graph)
        self._ids = {n: torch.tensor(ids) for n, ids in self._channels.ids.items() if ids.any()}
        rounded = enumerate(rounded_tensors(graph, scheme))
        self._group = {name: index for index, names in rounded for name in names}
        grids = [scales[group[0]] for group in scheme.groups]
        self._scales = torch.tensor([grid.scale for grid in grids])
        self._lowest = torch.tensor([-128.0 - grid.zero_point for grid in grids])

        whole = never_clipped(graph, scheme)
        free = torch.tensor([whole.isdisjoint(group) for group in scheme.groups])
        movable = torch.ones(self._channels.count, dtype=torch.bool)
        movable[FIXED] = False
        for name in self._ids.keys() & {
            *self._channels.ceilings,
            *_beside_constants(graph, scales),
        }:
            movable[self._ids[name]] = False
        shiftable = free & (self._lowest < 0) & (scheme.grid != "symmetric")
        self._free = {"scales": free, "zeros": shiftable, "factors": movable}
        self._ranges = {k: torch.zeros(len(v), requires_grad=True) for k, v in self._free.items()}

        self._start = {name: as_tensor(array) for name, array in fitted.items()}
        self._units = _units(graph, self._start, images[:_FOR_UNITS])
        self._changes = {n: torch.zeros_like(x, requires_grad=True) for n, x in self._start.items()}
        self.executor = fake_quantised(graph, Quantisation(scales))
        self.executor.hook = self._round

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups = [([x], _RATES[kind], _RANGES_SETTLE) for kind, x in self._ranges.items()]
        for kind in ("biases", "weights"):
            changes = [x for x in self._changes.values() if (x.ndim == 1) == (kind == "biases")]
            groups.append((changes, _RATES[kind], 1))
        return [{"params": xs, "rate": rate, "until": until} for xs, rate, until in groups if xs]

    def refresh(self) -> None:
        """Apply the parameters."""
        scales, zeros, factors = (self._ranges[kind] * free for kind, free in self._free.items())
        self._steps, self._factors = (self._scales * scales.exp()).unbind(), factors.exp()
        self._firsts = (self._lowest + 255 * zeros).clamp(-255, 0).unbind()
        for name, change in self._changes.items():
            self.executor.constants[name] = self._start[name].addcmul(change, self._units[name])

    @torch.no_grad()
    def result(self) -> Distilled:
        self.refresh()
        graph, scheme = self._form
        learned = {name: self.executor.constants[name].numpy() for name in self._changes}
        graph, student = (
            rescale(each, self._channels, self._factors.numpy())
            for each in (graph, graph.with_constants(learned))
        )
        scales = {
            name: Affine(float(step), -128 - round(float(first)))
            for group, step, first in zip(scheme.groups, self._steps, self._firsts, strict=True)
            for name in group
        }
        weights = {name: student.constants[name] for name in self._changes}
        return Distilled(Form(graph, scheme), weights, scales)

    def _round(self, name: str, x: Tensor) -> Tensor:
        if name not in self._group:
            return x
        index = self._group[name]
        step = self._steps[index]
        if name in self._ids:
            step = step * self._factors[self._ids[name]]
        return cast(Tensor, _Round.apply(x, step, self._firsts[index]))


def _beside_constants(graph: Graph, rounded: Mapping[str, Affine]) -> Iterator[str]:
    """A factor on these would change a constant that has a range of its own."""
    for node in graph.nodes:
        if any(
            name in rounded and graph.shapes[name] for name in graph.constants.keys() & node.inputs
        ):
            yield from (*node.inputs, node.output)


def _units(graph: Graph, start: Mapping[str, Tensor], images: Sequence[Feed]) -> dict[str, Tensor]:
    """A bias moves by its channel's usual value. A weight moves by its row's, and the less the
    longer the row is, since the steps of a row add up."""
    layers = {node.output: node for node in graph.layers() if node.inputs[1] in start}
    power: dict[str, Tensor] = {}
    executor, units = Executor(graph), {}
    for image in images:
        for name, value in executor.tap(layers, image)[1].items():
            rows = by_channel(value, graph.channel_axis(layers[name]))
            power[name] = power.get(name, 0) + rows.square().mean(1) / len(images)
    for name, node in layers.items():
        _, weight, bias = node.inputs
        rows = start[weight]
        others = [axis for axis in range(rows.ndim) if axis != node.facts.weight_axis]
        length = rows.numel() / rows.shape[node.facts.weight_axis]
        units[weight] = (rows.square().mean(others, True) / length).sqrt()
        units[bias] = power[name].sqrt()
    return units


def affordable_steps(form: Form, most: int, work: float) -> int:
    """By the model's size and not by the clock, so that an export can be repeated."""
    graph = form.graph
    layers = graph.layers()
    values = sum(math.prod(graph.shapes[node.output]) for node in graph.nodes)
    weights = sum(math.prod(graph.shapes[node.inputs[1]]) for node in layers)
    cost = sum(map(graph.macs, layers)) + _PER_VALUE * values + _PER_WEIGHT * weights
    steps = min(most, int(work / cost))
    return steps if steps >= min(most, _FEWEST_STEPS) else 0


def distil(
    form: Form, scales: dict[str, Affine], fitted: Mapping[str, Array], lessons: Probe
) -> Distilled | None:
    """One step for each image, from the weights and biases in `fitted`. None if no gradient
    reaches the outputs."""
    (images, measure), pooled = lessons, _last_pooled(form.graph)
    teacher, student = Executor(form.graph), Student(form, scales, fitted, images)
    groups = student.parameter_groups()
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-15, fused=True)
    for step, image in enumerate(track(images, "Learning", len(images))):
        with torch.no_grad():
            expected, maps = teacher.tap(pooled, image)
        with torch.enable_grad():
            student.refresh()
            actual, own = student.executor.tap(pooled, image)
            residuals = measure(
                [y.float() - x.float() for y, x in zip(actual, expected, strict=True)]
            )
            residuals += [(own[name] - x) / x.norm().clamp(1e-12) for name, x in maps.items()]
            # The root keeps one image from outweighing a hundred others.
            loss = torch.cat([residual.ravel() for residual in residuals]).norm()
        if not loss.requires_grad:
            return None
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        for group in optimiser.param_groups:
            left = max(1 - step / (len(images) * group["until"]), 0)
            group["lr"] = group["rate"] * min((step + 1) / _WARM_UP, left)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.grad.nan_to_num_(0, 0, 0)
        optimiser.step()
    return student.result()


def _last_pooled(graph: Graph) -> list[str]:
    """The feature map under a classifier's pool, whose many places give a steadier gradient."""
    for node in reversed(graph.nodes):
        if node.op == "ReduceMean" and node.attrs["axes"] == [2, 3]:
            return node.inputs[:1]
        if node.op == "Conv" and math.prod(graph.shapes[node.output][2:]) > 1:
            break
    return []
