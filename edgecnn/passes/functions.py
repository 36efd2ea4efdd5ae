"""Chains of pointwise operators on one tensor, treated as the one function that they compute.

A function is recognised by its values, so it does not matter how an exporter spelled it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.graph.build import Rewriter, rewrite
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.record import OPERATORS
from edgecnn.passes import each_node

_FAR = torch.logspace(1, 4, 13)
PROBE = torch.cat([-_FAR, torch.linspace(-8, 8, 257), _FAR])
_NAMED: list[tuple[str, dict[str, Any]]] = [
    ("Relu", {}),
    ("Clip", {"min": 0.0, "max": 6.0}),
    ("Sigmoid", {}),
    ("Tanh", {}),
    ("HardSwish", {}),
    ("Gelu", {"approximate": "none"}),
    ("Gelu", {"approximate": "tanh"}),
]


@dataclass(frozen=True)
class Chain:
    """The nodes from `root` to the last one's output, with their scalar constants."""

    root: str
    nodes: tuple[Node, ...]
    scalars: dict[str, float]

    def __call__(self, x: Tensor) -> Tensor:
        values = {name: x.new_tensor(value) for name, value in self.scalars.items()}
        values[self.root] = x
        for node in self.nodes:
            values[node.output] = node.run(*map(values.get, node.inputs))
        return values[self.nodes[-1].output]

    def between(self, source: str, result: str) -> list[Node]:
        """The nodes, with other names for the chain's two ends."""
        names = {self.root: source, self.nodes[-1].output: result}
        return [
            replace(
                node,
                inputs=[names.get(n, n) for n in node.inputs],
                outputs=[names.get(node.output, node.output)],
            )
            for node in self.nodes
        ]

    def equals(self, function: Callable[[Tensor], Tensor]) -> bool:
        return torch.allclose(self(PROBE), function(PROBE), rtol=1e-5, atol=2e-5)


@each_node
def expand_fused(b: Rewriter, node: Node) -> str | None:
    """Spell out GELU and its like, for a backend that lacks them."""
    return node.operator.expand and node.operator.expand(b, node)


def name_functions(graph: Graph) -> Graph:
    """Where the source spelled out a function such as GELU, use the operator for it."""

    def rule(b: Rewriter, chain: Chain, x: str) -> str | None:
        for op, attrs in _NAMED if len(chain.nodes) > 1 else ():
            if chain.equals(partial(OPERATORS[op].run, attrs)):
                return b.add(op, x, **attrs)
        return None

    return _replace_chains(graph, rule)


def tabulate_functions(graph: Graph, native: Callable[[Chain], bool]) -> Graph:
    """Replace each chain by a Table, which rounds once, unless the runtime is better at it."""

    def rule(b: Rewriter, chain: Chain, x: str) -> str | None:
        if native(chain):
            return None
        for hard in (True, False):  # XNNPACK makes a table of these itself, and is faster at it
            if fit := as_multiple(chain, F.hardswish if hard else F.silu):
                y = b.add("HardSwish", x) if hard else b.add("Mul", x, b.add("Sigmoid", x))
                y = y if math.isclose(fit[0], 1, rel_tol=1e-6) else b.add("Mul", y, fit[0])
                return b.add("Add", y, fit[1]) if fit[1] else y
        return b.add("Table", x, function=chain)

    return _replace_chains(graph, rule)


def as_multiple(
    function: Callable[[Tensor], Tensor], of: Callable[[Tensor], Tensor]
) -> tuple[float, float] | None:
    """The positive gain and the shift that make one function of the other, if there are any."""
    shift, far = function(torch.tensor([0.0, 64.0])).tolist()
    gain = (far - shift) / 64
    scaled = of(PROBE) * gain + shift
    alike = gain > 0 and torch.allclose(function(PROBE), scaled, rtol=1e-5, atol=2e-5 * gain)
    return (gain, shift) if alike else None


def _replace_chains(graph: Graph, make: Callable[[Rewriter, Chain, str], str | None]) -> Graph:
    chains, renamed = find_chains(graph), dict[str, str]()

    def rule(b: Rewriter, node: Node) -> str | None:
        chain = chains.get(node.output)
        result = make(b, chain, renamed.get(chain.root, chain.root)) if chain else None
        if result is not None:
            renamed[node.output] = result
        return result

    return rewrite(graph, rule)


def find_chains(graph: Graph) -> dict[str, Chain]:
    """The chains, by their last tensor. A tensor that others need too ends its chain."""
    readers, outputs = graph.readers(), set(graph.outputs.values())
    after = (readers[n.output][0] for n in graph.layers() if len(readers[n.output]) == 1)
    ends = {
        n.output for n in after if n.op in ("Relu", "Clip")
    }  # a layer applies these for nothing
    while True:
        chains = _grow(graph, ends)
        needed = {
            name
            for name in chains
            if name in outputs or any(reader.output not in chains for reader in readers[name])
        }
        if needed <= ends:
            return {name: chain for name, chain in chains.items() if name in ends}
        ends |= needed


def _grow(graph: Graph, ends: set[str]) -> dict[str, Chain]:
    chains: dict[str, Chain] = {}
    for node in graph.nodes:
        constants = {name: graph.constants[name] for name in node.inputs if name in graph.constants}
        if not node.pointwise or node.output in graph.exact:
            continue
        if any(constant.ndim for constant in constants.values()):
            continue
        parts = [
            chains[name] if name in chains and name not in ends else Chain(name, (), {})
            for name in graph.activations(node)
        ]
        if len({part.root for part in parts}) == 1:
            nodes = dict.fromkeys(member for part in parts for member in part.nodes)
            scalars = {name: float(value) for name, value in constants.items()}
            for part in parts:
                scalars |= part.scalars
            chains[node.output] = Chain(parts[0].root, (*nodes, node), scalars)
    return chains
