"""Adding to a graph, and rewriting one node at a time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.record import OPERATORS, Kind

Operand = str | Array | float


class Builder:
    """Appends nodes, and names their tensors after the current `layer`.

    It works on its own copy of a graph's tables, which `graph` shows as they grow.
    """

    def __init__(self, graph: Graph) -> None:
        self.nodes, self.constants = list(graph.nodes), dict(graph.constants)
        self.shapes, self.types = dict(graph.shapes), dict(graph.types)
        tables = (self.shapes, graph.outputs, self.nodes, self.constants, self.types)
        self.graph = Graph(graph.inputs, *tables)
        self.layer = ""

    def shape(self, name: str) -> tuple[int, ...]:
        return self.shapes[name]

    def name(self, hint: str, shape: Sequence[int]) -> str:
        """A new tensor. The name is safe in a trtexec flag, whatever the layer is called."""
        stem = re.sub(r"[^A-Za-z0-9_./]+", "_", f"{self.layer}/{hint}").strip("/")
        name, count = stem, 1
        while name in self.shapes:
            count += 1
            name = f"{stem}_{count}"
        self.shapes[name] = tuple(shape)
        return name

    def constant(self, value: Array | float) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        name = self.name("constant", array.shape)
        self.constants[name] = array
        return name

    def add(self, op: str, *operands: Operand, **attrs: Any) -> str:
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        output = self.name(op, OPERATORS[op].shape(attrs, [self.shape(x) for x in inputs]))
        typed = [self.types[x] for x in inputs if x in self.types]
        if typed and OPERATORS[op].kind is Kind.MOVE:
            self.types[output] = typed[0]
        else:
            inputs = list(map(self.real, inputs))
        self.nodes.append(Node(op, inputs, [output], attrs, self.layer))
        return output

    def real(self, x: str) -> str:
        """In floats, if it is a constant of integers or booleans."""
        if x in self.constants and self.constants[x].dtype.kind != "f":
            return self.constant(self.constants[x].astype(np.float32))
        return x

    def aligned(self, *names: str) -> list[str]:
        """At one rank, as broadcasting sees them."""
        rank = max(len(self.shape(x)) for x in names)
        return [self.reshape(x, (1,) * (rank - len(self.shape(x))) + self.shape(x)) for x in names]

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        if tuple(shape) == self.shape(x):
            return x
        if x in self.constants:
            return self.constant(self.constants[x].reshape(shape))
        return self.add("Reshape", x, shape=list(shape))

    def transpose(self, x: str, perm: Sequence[int]) -> str:
        if list(perm) == sorted(perm):
            return x
        if x in self.constants:
            return self.constant(self.constants[x].transpose(perm))
        return self.add("Transpose", x, perm=list(perm))

    def slice(self, x: str, ranges: dict[int, range]) -> str:
        """`ranges` holds the indices to keep, for each axis that loses any."""
        spans = [ranges.get(axis, range(size)) for axis, size in enumerate(self.shape(x))]
        if tuple(map(len, spans)) == self.shape(x):
            return x
        return self.add(
            "Slice",
            x,
            starts=[span.start for span in spans],
            ends=[span[-1] + 1 for span in spans],
            axes=list(range(len(spans))),
            steps=[span.step for span in spans],
        )

    def pad(self, x: str, pads: Sequence[int], value: float = 0.0) -> str:
        """Pads rows and columns: top, left, bottom, right."""
        full = [0, 0, *pads[:2], 0, 0, *pads[2:]]
        return self.add("Pad", x, pads=full, value=value, mode="constant") if any(pads) else x

    def linear(self, x: str, weight: Array, axis: int = -1) -> str:
        """A matrix of [outputs, inputs], applied along `axis`."""
        order = list(range(len(self.shape(x))))
        order.append(order.pop(axis))
        y = self.add("Linear", self.transpose(x, order), weight, np.zeros(len(weight), np.float32))
        return self.transpose(y, np.argsort(order).tolist())

    def conv(self, x: str, weight: Array, bias: Array, **attrs: Any) -> str:
        defaults = {"strides": [1, 1], "pads": [0, 0, 0, 0], "dilations": [1, 1], "group": 1}
        return self.add("Conv", x, weight, bias, **(defaults | attrs))


class Rewriter(Builder):
    """What a rule sees: the graph so far, and who read each tensor in its `source`."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(replace(graph, nodes=()))
        self.source = graph
        self._next = graph.sole_readers()
        self._sole = set(self._next)
        self._producers: dict[str, Node] = {}

    def producer(self, name: str, *ops: str) -> Node | None:
        """The node that makes `name`, if it is one of `ops` or there are none."""
        node = self._producers.get(name)
        return node if node and (node.op in ops or not ops) else None

    def feeder(self, name: str, *ops: str) -> Node | None:
        """As `producer`, and only if nothing else reads `name`, so that the node may be changed."""
        return self.producer(name, *ops) if name in self._sole else None

    def next(self, name: str) -> Node | None:
        """The only node that reads `name`, an output of the node at hand."""
        return self._next.get(name)

    def apply(self, rule: "Rule", nodes: Sequence[Node]) -> Graph:
        renamed: dict[str, str] = {}
        for node in nodes:
            node = replace(node, inputs=[renamed.get(name, name) for name in node.inputs])
            self.layer, count = node.layer, len(self.nodes)
            if (result := rule(self, node)) is None:
                self.nodes.append(node)
            else:
                renamed[node.output] = result
                fresh = result not in self._producers and result not in self.graph.inputs
                if node.output not in self._sole:
                    self._sole.discard(result)
                elif fresh:
                    self._sole.add(result)
            self._producers |= {name: new for new in self.nodes[count:] for name in new.outputs}
        outputs = self.graph.outputs.items()
        return self.graph.ending_at({public: renamed.get(name, name) for public, name in outputs})


# Returns the tensor that takes the place of the node's output, or None to keep the node.
Rule = Callable[[Rewriter, Node], str | None]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    return Rewriter(graph).apply(rule, graph.nodes)
