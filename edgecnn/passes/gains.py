"""Dividing the fields of an output by their gains, before they meet in one int8 tensor."""

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.scaling import compact, scale_outputs


def scale_output(graph: Graph, output: str, factors: Array) -> Graph:
    """Multiply an output by `factors`, as far upstream as its values only move."""
    name, scaler = graph.outputs[output], _Scaler(graph)
    scaled = scaler.scale(name, np.broadcast_to(factors, graph.shapes[name]))
    return scaler.graph.ending_at({**graph.outputs, output: scaled})


class _Scaler(Builder):
    """Builds scaled twins of nodes, so that the originals' other readers see no change."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._producers = graph.producers()

    def scale(self, name: str, factors: Array) -> str:
        if (factors == 1).all():
            return name
        if name in self.constants:
            return self.constant(self.constants[name] * compact(factors))
        node = self._producers.get(name)
        inputs = self._scaled_inputs(node, factors) if node else None
        self.layer = node.layer if node else ""
        if node is None or inputs is None:
            return self.add("Mul", name, compact(factors))
        return self.add(node.op, *inputs, **node.attrs)

    def _scaled_inputs(self, node: Node, factors: Array) -> list[str] | None:
        x, few = node.inputs[0], compact(factors)
        if node.op == "Reshape":
            return [self.scale(x, factors.reshape(self.shape(x)))]
        if node.op == "Transpose":
            return [self.scale(x, factors.transpose(np.argsort(node.attrs["perm"])))]
        if node.op == "Concat":
            axis = node.attrs["axis"]
            edges = np.cumsum([self.shape(name)[axis] for name in node.inputs[:-1]])
            return list(map(self.scale, node.inputs, np.split(factors, edges, axis)))
        if node.op == "Mul" and node.inputs[1] in self.constants:
            return [x, self.scale(node.inputs[1], factors)]
        if not node.weighted or (few.ndim and few.size != few.shape[node.facts.channel_axis]):
            return None
        gains = np.broadcast_to(few.ravel(), factors.shape[node.facts.channel_axis])
        weight, bias = (self.constants[name] for name in node.inputs[1:])
        return [x, self.constant(scale_outputs(weight, node, gains)), self.constant(bias * gains)]
