"""What a target asks of calibration, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor

from edgecnn.board.spec import Tensor as End
from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node

HALF_MAX, HALF_TINY = 65504.0, 2.0**-14
HALF_SAFE = HALF_MAX / 4  # leaves room for images that calibration did not see

Grid = Literal["asymmetric", "symmetric"]  # with any zero point, or with 0


@dataclass(frozen=True)
class Affine:
    """real = (int8 - zero_point) * scale"""

    scale: float
    zero_point: int

    @staticmethod
    def covering(low: float, high: float, grid: Grid) -> "Affine":
        """The finest grid that holds `low`, `high` and an exact zero."""
        low, high = min(low, 0.0), max(high, 0.0)
        if high - low < 1e-12:  # a tensor that was always zero still needs a valid scale
            high = 1e-3
        if grid == "symmetric":
            return Affine(float(np.float32(max(-low, high) / 127)), 0)
        scale = float(np.float32((high - low) / 255))
        return Affine(scale, round(-low / scale) - 128)

    @property
    def bounds(self) -> tuple[float, float]:
        return (-128 - self.zero_point) * self.scale, (127 - self.zero_point) * self.scale

    def quantise(self, real: Array) -> Array:
        steps = np.rint(np.nan_to_num(real).astype(np.float64) / self.scale)
        return np.asarray((steps + self.zero_point).clip(-128, 127), np.int8)

    def dequantise(self, stored: Array) -> Array:
        return np.asarray((stored.astype(np.float32) - self.zero_point) * np.float32(self.scale))

    def fake_quantise(self, x: Tensor) -> Tensor:
        """`x` as it comes back from int8."""
        low, high = -128 - self.zero_point, 127 - self.zero_point
        return x.div(self.scale).round_().clamp_(low, high).mul_(self.scale)


@dataclass(frozen=True)
class Scheme:
    """How a target quantises a graph.

    Each of `groups` is a set of tensors, activations or constants, that share one scale. `fixed`
    gives the scales that an operator dictates. `layers` maps the output of each layer with int8
    weights to the largest integer that they may use. With `integer_bias`, biases are int32.
    `fused` maps each node that applies an activation itself to that activation's output. The
    `pinned` tensors stay int8 even when the layers around them do not. The `paired` layers may run
    where two products are added in 16 bits: they get all 8 bits as far as their inputs allow.
    The `dynamic` layers take and give floats, and round their input as they run. The `answers`
    are the last tensors that are rounded, where the outputs themselves are not.
    """

    groups: tuple[tuple[str, ...], ...]
    layers: Mapping[str, int]
    grid: Grid
    integer_bias: bool = False
    fixed: Mapping[str, Affine] = field(default_factory=dict)
    fused: Mapping[str, str] = field(default_factory=dict)
    pinned: tuple[str, ...] = ()
    paired: frozenset[str] = frozenset()
    dynamic: frozenset[str] = frozenset()
    answers: frozenset[str] = frozenset()

    @property
    def tensors(self) -> list[str]:
        return [name for group in self.groups for name in group]


class Form(NamedTuple):
    """One of the graphs that compute the model's function, and how the target quantises it."""

    graph: Graph
    scheme: Scheme


@dataclass(frozen=True)
class IntegerLayer:
    """int8 weights with one scale per output channel. `bias` is int32 or float."""

    weight: Array
    scales: Array
    bias: Array


@dataclass(frozen=True)
class Quantisation:
    """Everything that a writer stores. `layers` is keyed by each layer's output. `dynamic` are the
    inputs that their layers round as they run, each with its axis for `fake_dynamic`."""

    tensors: dict[str, Affine] = field(default_factory=dict)
    layers: dict[str, IntegerLayer] = field(default_factory=dict)
    dynamic: dict[str, int | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """How a file stores its numbers, and how its target computes with them.

    `fp32_layers` are the nodes, by output, that fp16 cannot hold, or that a board gets wrong at a
    lower precision. A constant is stored in fp16 if its peak is within `half_constants`. With
    `pixels`, that is the file's first input, which the file normalises itself.
    """

    quantisation: Quantisation = field(default_factory=Quantisation)
    fp32_layers: tuple[str, ...] = ()
    half_constants: tuple[float, float] | None = None
    half_arithmetic: bool = False
    pixels: End | None = None


def dynamic_inputs(form: Form) -> dict[str, int | None]:
    """A 1×1 convolution is a dense layer for each pixel. A wider one has one scale for all."""
    graph, scheme = form

    def axis(node: Node) -> int | None:
        if node.op == "Conv":
            window = (*graph.shapes[node.inputs[1]][2:], *node.attrs["strides"])
            return None if max(window) > 1 or any(node.attrs["pads"]) else 1
        return graph.channel_axis(node)

    layers = scheme.dynamic.intersection(scheme.layers)
    return {node.inputs[0]: axis(node) for node in graph.nodes if node.output in layers}


def fake_dynamic(x: Tensor, axis: int | None) -> Tensor:
    """`x` as it comes back from int8, with a scale for each row along `axis`, or each image."""
    axes = list(range(1, x.ndim)) if axis is None else [axis]
    low, high = x.amin(axes, True).clamp(max=0), x.amax(axes, True).clamp(min=0)
    scale = ((high - low) / 255).clamp(min=1e-30)
    least = (low / scale).round()
    return (x / scale).round_().clamp_(least, least + 255).mul_(scale)


def rounded_tensors(graph: Graph, scheme: Scheme) -> list[tuple[str, ...]]:
    """For each group, the tensors whose values are rounded. The others only copy those."""
    producers = graph.producers()
    return [
        tuple(n for n in group if n not in producers or set(group).isdisjoint(producers[n].inputs))
        for group in scheme.groups
    ]


def never_clipped(graph: Graph, scheme: Scheme) -> set[str]:
    """Outputs are among them, since their rare large values are the answers. So are the bins that
    a softmax and a layer make one number of: a clipped bin would weigh in every such number."""
    sole = graph.sole_readers()
    read = (n for n in graph.nodes if n.op == "Softmax" and n.output in sole)
    bins = (node.inputs[0] for node in read if sole[node.output].weighted)
    return {*scheme.fixed, *scheme.answers, *graph.outputs.values(), *graph.constants, *bins}
