"""Where a tensor's values stop mattering, because the function that reads them is flat from there.

A gradient cannot find these bounds. It is zero all along the flat part, and so calls it harmless to
clip such a value to anywhere, even to where the function is steep.
"""

import math
from collections.abc import Iterator, Mapping

import torch

from edgecnn.calibration.statistics import Extent
from edgecnn.graph.core import Graph, Node

Bounds = tuple[float, float]

_TOLERANCE = 1 / 512  # half of a step of a gate in int8
_POINTS = 4097


def saturations(graph: Graph, extents: Mapping[str, Extent]) -> dict[str, Bounds]:
    """For the tensors that have any. A side on which the function keeps rising is infinite."""
    found = {name: (low, math.inf) for name, low in gated(graph)}
    sole = graph.sole_readers()
    for node in reversed(graph.nodes):
        for name in (name for name in node.inputs if name in extents and name in sole):
            if node.pointwise and node.inputs == [name]:
                found[name] = _flat_beyond(node, *extents[name].bounds)
            elif node.moves and node.output in found:
                found[name] = found[node.output]
    return {n: b for n, b in found.items() if n in extents and b != (-math.inf, math.inf)}


def _flat_beyond(node: Node, low: float, high: float) -> Bounds:
    x = torch.linspace(low, high, _POINTS)
    y = node.run(x)
    # A function that grows without bound would make the dip of a SiLU look flat.
    tolerance = _TOLERANCE * min(float(y.max() - y.min()), 1)
    if not tolerance > 0:
        return -math.inf, math.inf
    first, last = (int(((y - y[end]).abs() > tolerance).nonzero()[end]) for end in (0, -1))
    slopes = y.diff().abs()
    gentle = slopes < slopes.max() / 2
    return (
        min(float(x[max(first - 1, 0)]), 0) if gentle[0] else -math.inf,
        max(float(x[min(last + 1, _POINTS - 1)]), 0) if gentle[-1] else math.inf,
    )


def gated(graph: Graph) -> Iterator[tuple[str, float]]:
    """Each x that is read only as x · gate(gain · x + shift), and where the gate shuts."""
    producers, readers = graph.producers(), graph.readers()
    for product in (node for node in graph.nodes if node.op == "Mul"):
        x, gate = product.inputs[0], producers.get(product.inputs[1])
        if gate is None or (shut := _shut(gate)) is None:
            continue
        if gate.inputs[0] == x and set(readers[x]) == {gate, product}:
            yield x, shut
        opening = producers.get(gate.inputs[0])
        if opening and set(readers[x]) == {opening, product} and graph.is_depthwise(opening):
            gains, shifts = (graph.constants[name] for name in opening.inputs[1:])
            if gains.size == len(gains) and (gains > 0).all():
                yield x, min(float(((shut - shifts) / gains.ravel()).min()), 0)


def _shut(gate: Node) -> float | None:
    """The input under which the node gives zero, if it is a gate."""
    if gate.op == "HardSigmoid" and (alpha := gate.attrs.get("alpha", 0.2)) > 0:
        return float(-gate.attrs.get("beta", 0.5) / alpha)
    if gate.op == "Clip" and gate.attrs["min"] == 0:
        return 0.0
    return math.log(_TOLERANCE) if gate.op == "Sigmoid" else None
