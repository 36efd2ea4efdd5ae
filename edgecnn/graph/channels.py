"""Which channels cross-layer equalisation can rescale without changing what a graph computes.

A layer can divide an output channel by any positive factor, provided that the factor passes
unchanged through all that follows (ReLU, pools, residual sums, concats) and ends in layers that can
multiply it back. Each such factor has an id, and each tensor an array of ids that broadcasts to it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.scaling import compact, scale_inputs, scale_outputs

FIXED = 0  # the id of values that must stay as they are


@dataclass(frozen=True)
class Channels:
    """`ceilings` holds the output of each ReLU6, which passes a factor only below its bound."""

    ids: dict[str, Array]
    count: int
    ceilings: dict[str, float]


def find_channels(graph: Graph) -> Channels:
    return _Tracer(graph).run()


def rescale(graph: Graph, channels: Channels, factors: Array) -> Graph:
    """With every value divided by the factor of its id."""
    constants, ids = dict(graph.constants), channels.ids
    for node in graph.nodes:
        before, after = factors[ids.get(node.inputs[0], FIXED)], factors[ids[node.output]]
        if (before == 1).all() and (after == 1).all():
            continue
        if node.weighted:
            _, weight, bias = node.inputs
            inputs = graph.shapes[node.inputs[0]][graph.channel_axis(node)]
            gains = 1 / np.broadcast_to(after.ravel(), graph.shapes[bias])
            scaled = scale_inputs(constants[weight], node, np.broadcast_to(before.ravel(), inputs))
            constants[weight] = scale_outputs(scaled, node, gains)
            constants[bias] = constants[bias] * gains
        elif (
            node.op in ("Add", "Mul")
            and graph.shapes[node.inputs[1]]
            and node.inputs[1] in constants
        ):
            gains = before / after if node.op == "Mul" else 1 / after
            constants[node.inputs[1]] = constants[node.inputs[1]] * gains
    return graph.with_constants(constants)


class _Tracer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.producers, self.readers = graph.producers(), graph.readers()
        self.parents = [FIXED]
        self.ids: dict[str, Array] = {}
        self.ceilings: dict[str, float] = {}

    def run(self) -> Channels:
        for node in self.graph.nodes:
            ids = self._through(node)
            if ids is None:
                for name in node.inputs:
                    self._tie(self._of(name), np.array(FIXED))
            self.ids |= dict.fromkeys(node.outputs, np.array(FIXED) if ids is None else ids)
        for name in self.graph.outputs.values():
            self._tie(self._of(name), np.array(FIXED))
        roots = np.array([self._root(index) for index in range(len(self.parents))])
        distinct, numbers = np.unique(roots, return_inverse=True)
        names = (*self.graph.inputs, *self.graph.constants, *self.ids)
        numbered = {name: compact(numbers[self._of(name)]) for name in names}
        return Channels(numbered, len(distinct), self.ceilings)

    def _through(self, node: Node) -> Array | None:
        """The ids of the node's output, or None if it lets no factor pass."""
        x, op, attrs = self._of(node.inputs[0]), node.op, node.attrs
        if node.weighted:
            axis = self.graph.channel_axis(node)
            self._confine(x, axis)
            return self._fresh(node.output, axis)
        if node.moves:
            full = [self._full(name) for name in node.inputs]
            return compact(node.run(*full).numpy())
        if (axes := node.operator.passes_factor(attrs)) is not None:
            alone = self.graph.activations(node) == node.inputs[:1]
            return x if alone and self._uniform(x, axes) else None
        if op == "Clip" and attrs["min"] == 0 and attrs["max"] > 0:
            self.ceilings[node.output] = attrs["max"]
            return x
        return self._arithmetic(node) if op in ("Add", "Sub", "Max", "Min", "Mul") else None

    def _arithmetic(self, node: Node) -> Array | None:
        first, second = node.inputs
        x, y, shape = self._of(first), self._of(second), self.graph.shapes[second]
        if second in self.graph.constants and first not in self.graph.constants:
            if node.op == "Mul" and not shape:
                return x
            own = len(self.readers[second]) == 1 and math.prod(shape) > 1
            if own and node.op == "Mul" and math.prod(shape) == max(shape):
                self._confine(x, shape.index(max(shape)))
                return self._fresh(node.output, shape.index(max(shape)))
            covers = own and np.broadcast_shapes(shape, x.shape) == shape
            return x if covers and node.op == "Add" else None
        if node.op != "Mul":
            self._tie(x, y)
            return x
        # Only one side of a product can carry the factor: the one that is not a gate.
        if self._is_gate(first):
            x, y = y, x
        self._tie(y, np.array(FIXED))
        return x

    def _is_gate(self, name: str) -> bool:
        node = self.producers.get(name)
        if node is not None and node.op in ("Reshape", "Quantize"):
            return self._is_gate(node.inputs[0])
        return node is not None and node.operator.gate

    def _of(self, name: str) -> Array:
        return self.ids.get(name, np.array(FIXED))

    def _full(self, name: str) -> torch.Tensor:
        return torch.tensor(self._of(name)).expand(self.graph.shapes[name])

    def _fresh(self, name: str, axis: int) -> Array:
        shape, start = self.graph.shapes[name], len(self.parents)
        self.parents += range(start, start + shape[axis])
        ids = np.arange(start, start + shape[axis])
        return ids.reshape([-1 if index == axis else 1 for index in range(len(shape))])

    @staticmethod
    def _uniform(ids: Array, axes: Sequence[int]) -> bool:
        return not ids.ndim or all(ids.shape[axis] == 1 for axis in axes)

    def _confine(self, ids: Array, axis: int) -> None:
        """A layer can take a factor back only along the axis that it mixes."""
        if not self._uniform(ids, [other for other in range(ids.ndim) if other != axis]):
            self._tie(ids, np.array(FIXED))

    def _tie(self, first: Array, second: Array) -> None:
        one, other = np.broadcast_arrays(first, second)
        for pair in set(zip(one.ravel().tolist(), other.ravel().tolist(), strict=True)):
            low, high = sorted(map(self._root, pair))
            self.parents[high] = low

    def _root(self, index: int) -> int:
        while self.parents[index] != index:
            index = self.parents[index]
        return index
