"""The graph itself.

It is ONNX opset 13 with static shapes, narrowed so that each thing has one spelling:

- Operands that ONNX wants constant (axes, shapes, pads, bounds) are attributes.
- `Conv`, `ConvTranspose` and the pools are 2-D, with explicit pads and no ceil_mode.
- `Linear` is `x @ weight.T + bias` at any rank. It stands for Gemm, and MatMul by a matrix.
- Layers with weights always have a bias, and share neither with another layer.
- Both operands of arithmetic have the same rank, unless one is a scalar constant.
- Reductions keep their axes.

An operator with no such form is kept as ONNX has it, and marked `foreign`.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from edgecnn.core.arrays import Array, Shape

# The axis of each layer's weight that runs over its output channels.
WEIGHT_AXIS = {"Conv": 0, "ConvTranspose": 1, "Linear": 0}


@dataclass(eq=False)
class Node:
    """`layer` is what the user calls the place that this node came from."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)
    layer: str = ""
    foreign: bool = False

    @property
    def output(self) -> str:
        return self.outputs[0]

    @property
    def weighted(self) -> bool:
        return self.op in WEIGHT_AXIS and not self.foreign


@dataclass
class Graph:
    """Nodes are in running order. `outputs` maps each public name to its tensor.

    Constants may share memory with the source model, so they are replaced and never modified.
    """

    input: str
    outputs: dict[str, str] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)
    shapes: dict[str, Shape] = field(default_factory=dict)
    non_float: set[str] = field(default_factory=set)

    def copy(self) -> "Graph":
        """A graph that can be changed apart from this one. It shares the constants' memory."""
        nodes = [replace(node, inputs=list(node.inputs)) for node in self.nodes]
        tables = (dict(self.constants), dict(self.shapes), set(self.non_float))
        return Graph(self.input, dict(self.outputs), nodes, *tables)

    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs}

    def readers(self) -> defaultdict[str, list[Node]]:
        readers: defaultdict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(node.inputs):
                readers[name].append(node)
        return readers

    def sole_readers(self) -> dict[str, Node]:
        """For each tensor that only one node needs, that node."""
        outputs = set(self.outputs.values())
        readers = self.readers().items()
        return {
            name: nodes[0] for name, nodes in readers if len(nodes) == 1 and name not in outputs
        }

    def activations(self, node: Node) -> list[str]:
        """The inputs of `node` that depend on the image."""
        return [name for name in node.inputs if name and name not in self.constants]

    def channel_axis(self, node: Node) -> int:
        """The axis that a layer with weights mixes, in its input and in its output."""
        return len(self.shapes[node.output]) - 1 if node.op == "Linear" else 1

    def is_depthwise(self, node: Node) -> bool:
        return node.op == "Conv" and node.attrs["group"] > 1 == self.shapes[node.inputs[1]][1]

    def macs(self, node: Node) -> int:
        """The multiplications of a layer with weights."""
        side = self.shapes[node.inputs[0] if node.op == "ConvTranspose" else node.output]
        return math.prod(side) * math.prod(self.shapes[node.inputs[1]][1:])

    def prune(self) -> None:
        """Drop whatever no output depends on."""
        needed, kept = set(self.outputs.values()), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                kept.append(node)
                needed.update(node.inputs)
        self.nodes = kept[::-1]
        self.constants = {name: array for name, array in self.constants.items() if name in needed}
