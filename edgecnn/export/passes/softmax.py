"""Softmax over long rows, for a runtime whose int8 softmax comes in steps of 1/256.

Most weights of a long row are under half such a step, and vanish. Their logarithms do not, and a
table makes weights of those at any scale. Where rows are peaked as well as flat, no one scale will
do. They are then split into a low part and the rest, which join after the sum that they feed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from edgecnn.export.passes.functions import Chain
from edgecnn.graph.build import Rewriter, rewrite
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor
from edgecnn.progress import track
from edgecnn.runtime.board.spec import Array

_SHORT = 32  # a row of this length cannot misplace more than is harmless
_HARMLESS = 0.03  # of a row's weight
_HEADROOM = 3
_KEPT = 1 << 16  # values of each image
_MOVES = ("Gather", "Reshape", "Slice", "Transpose")
_SUMS = ("Conv", "Linear", "MatMul", "ReduceMean", "ReduceSum")


@dataclass
class _Seen:
    peak: float = 0.0
    rows: list[Tensor] = field(default_factory=list)

    def add(self, weights: Tensor, axis: int) -> None:
        rows = weights.movedim(axis, -1).reshape(-1, weights.shape[axis])
        self.peak = max(self.peak, float(rows.max()))
        self.rows.append(rows[:: math.ceil(rows.numel() / _KEPT)].clone())

    def misplaced(self, bound: float) -> float:
        """How much of a row's weight moves, in 255 steps up to `bound`."""
        steps = torch.cat(self.rows) * (255 / bound)
        return float((steps.round() - steps).abs().sum(1).mean()) * bound / 255


def refine_softmaxes(graph: Graph, images: Sequence[Array], generated: bool) -> None:
    """Changes only those that would lose weight on `images`. `generated` ones show no peak."""
    seen, sole = _observe(graph, images), graph.sole_readers()
    lows: dict[str, str] = {}  # for a tensor that holds only the high part, the low part

    def rule(b: Rewriter, node: Node) -> str | None:
        if any(name in lows for name in node.inputs):
            return _on_both_parts(b, node, lows)
        if node.output not in seen or seen[node.output].misplaced(1) <= _HARMLESS:
            return None
        bound = 1 if generated else min(seen[node.output].peak * _HEADROOM, 1)
        split = seen[node.output].misplaced(bound) > _HARMLESS and _is_summed(node.output, sole)
        if not split and bound > 1 / 2:
            return None
        logs = b.add("LogSoftmax", *node.inputs, **node.attrs)
        if not split:
            return _weights(b, logs, 0, bound)
        middle = math.sqrt(bound / b.shape(logs)[node.attrs["axis"]])
        high = _weights(b, logs, middle, bound)
        lows[high] = _weights(b, logs, 0, middle)
        return high

    if seen:
        rewrite(graph, rule)


def _observe(graph: Graph, images: Sequence[Array]) -> dict[str, _Seen]:
    axes = {n.output: n.attrs["axis"] for n in graph.nodes if n.op == "Softmax" and not n.foreign}
    seen = {name: _Seen() for name, axis in axes.items() if graph.shapes[name][axis] > _SHORT}

    def note(name: str, value: Tensor) -> Tensor:
        if name in seen:
            seen[name].add(value.nan_to_num(), axes[name])
        return value

    if seen:
        executor = Executor(graph, hook=note)
        for image in track(images, "Looking at the softmaxes", len(images)):
            executor(image)
    return seen


def _is_summed(name: str, sole: dict[str, Node]) -> bool:
    """Whether all that reads the tensor is linear in it, up to a sum."""
    while (node := sole.get(name)) and node.inputs.count(name) == 1:
        if node.op not in (*_MOVES, "Mul"):
            return node.op in _SUMS and not node.foreign
        name = node.output
    return False


def _weights(b: Rewriter, logs: str, low: float, high: float) -> str:
    """The part of each weight from `low` to `high`, as a table that has that range for its own."""
    weight, part, result = (b.name(hint, b.shape(logs)) for hint in ("Exp", "Clip", "Sub"))
    start = b.name("constant", ())
    nodes = (
        Node("Exp", [logs], [weight]),
        Node("Clip", [weight], [part], {"min": low, "max": high}),
        Node("Sub", [part, start], [result]),
    )
    return b.add("Table", logs, function=Chain(logs, nodes, {start: low}), top=high - low)


def _on_both_parts(b: Rewriter, node: Node, lows: dict[str, str]) -> str:
    split, *others = (name for name in node.inputs if name in lows)
    whole = {name: b.add("Add", name, lows[name]) for name in others}  # a product of two softmaxes
    inputs = [whole.get(name, name) for name in node.inputs]
    twins: list[str | Array] = [lows[name] if name == split else name for name in inputs]
    if node.weighted:
        weight, bias = (b.graph.constants[name] for name in inputs[1:])
        twins[1:] = [weight, np.zeros_like(bias)]
    high, low = b.add(node.op, *inputs, **node.attrs), b.add(node.op, *twins, **node.attrs)
    if node.op in _SUMS:
        return b.add("Add", high, low)
    lows[high] = low
    return high
