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

from edgecnn.core.arrays import Feed
from edgecnn.core.progress import track
from edgecnn.graph.build import Operand, Rewriter, rewrite
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor
from edgecnn.passes.functions import Chain

_SHORT = 32  # a row of this length cannot misplace more than is harmless
_HARMLESS = 0.03  # of a row's weight
_HEADROOM = 3
_KEPT = 1 << 16  # values of each image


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


def refine_softmaxes(graph: Graph, images: Sequence[Feed], generated: bool) -> Graph:
    """Changes only those that would lose weight on `images`. `generated` ones show no peak."""
    seen, summed = _observe(graph, images), _summed(graph)
    parts: dict[str, tuple[str, str]] = {}  # the high and the low one, for each sum of the two

    def joined(b: Rewriter, high: str, low: str, carry_on: bool = True) -> str:
        whole = b.add("Add", high, low)  # it is dropped if all its readers take the parts
        if carry_on:
            parts[whole] = high, low
        return whole

    def rule(b: Rewriter, node: Node) -> str | None:
        x = next((name for name in node.inputs if name in parts), None)
        if x and _leads_to_sum(node, summed):
            return joined(b, *_on_parts(b, node, x, *parts[x]), not node.operator.sums)
        if node.output not in seen or seen[node.output].misplaced(1) <= _HARMLESS:
            return None
        bound = 1 if generated else min(seen[node.output].peak * _HEADROOM, 1)
        split = seen[node.output].misplaced(bound) > _HARMLESS and node.output in summed
        if not split and bound > 1 / 2:
            return None
        logs = b.add("LogSoftmax", *node.inputs, **node.attrs)
        if not split:
            return _weights(b, logs, 0, bound)
        middle = math.sqrt(bound / b.shape(logs)[node.attrs["axis"]])
        return joined(b, _weights(b, logs, middle, bound), _weights(b, logs, 0, middle))

    return rewrite(graph, rule) if seen else graph


def _observe(graph: Graph, images: Sequence[Feed]) -> dict[str, _Seen]:
    axes = {n.output: n.attrs["axis"] for n in graph.nodes if n.op == "Softmax"}
    seen = {name: _Seen() for name, axis in axes.items() if graph.shapes[name][axis] > _SHORT}
    executor = Executor(graph)
    for image in track(images, "Looking at the softmaxes", len(images)) if seen else ():
        for name, value in executor.tap(seen, image)[1].items():
            seen[name].add(value.nan_to_num(), axes[name])
    return seen


def _summed(graph: Graph) -> set[str]:
    """The tensors that reach a sum through operators that are linear in them."""
    found: set[str] = set()
    for node in reversed(graph.nodes):
        if _leads_to_sum(node, found):
            found.update(node.inputs)
    return found


def _leads_to_sum(node: Node, summed: set[str]) -> bool:
    linear = node.operator.sums or ((node.moves or node.op == "Mul") and node.output in summed)
    return linear and node.op != "Concat" and len(set(node.inputs)) == len(node.inputs)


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


def _on_parts(b: Rewriter, node: Node, x: str, high: str, low: str) -> tuple[str, str]:
    """The node on each part of `x`. Only one of the two adds the bias."""
    first = [high if name == x else name for name in node.inputs]
    second: list[Operand] = [low if name == x else name for name in node.inputs]
    if node.weighted:
        weight, bias = (b.constants[name] for name in node.inputs[1:])
        second[1:] = [weight, np.zeros_like(bias)]
    return b.add(node.op, *first, **node.attrs), b.add(node.op, *second, **node.attrs)
