"""A log spectrum that a model computes for itself stays in float.

Its layers read powers over some 80 dB, and int8 holds 24 dB of them ahead of the logarithm.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from edgecnn.calibration.promote import promoted
from edgecnn.calibration.scheme import Form
from edgecnn.calibration.sensitivity import Site
from edgecnn.graph.core import Graph, Node

_ARITHMETIC = {"Abs", "Add", "Div", "Log", "Max", "Mul", "Neg", "Pow", "Quantize", "Sqrt", "Sub"}


def with_float_spectrum(form: Form) -> Form:
    graph, scheme = form
    if not (front := before_logarithms(graph)):
        return form
    groups = [group for group in scheme.groups if not front.isdisjoint(group)]
    pinned = tuple(name for name in scheme.pinned if not any(name in group for group in groups))
    sites = [Site(group[0], False, 0) for group in groups]
    return Form(graph, promoted(graph, replace(scheme, pinned=pinned), sites))


def before_logarithms(graph: Graph) -> set[str]:
    """All that leads to a logarithm which comes before every activation, and before a layer."""
    plain = set(graph.inputs)
    for node in graph.nodes:
        if plain.issuperset(graph.activations(node)) and not any(map(_activates, _steps(node))):
            plain.update(node.outputs)
    read, front = set[str](), set[str]()
    for node in reversed(graph.nodes):
        if node.weighted or read.intersection(node.outputs):
            read.update(graph.activations(node))
        logarithm = any(step.op == "Log" for step in _steps(node))
        if (logarithm and node.output in read and node.output in plain) or front.intersection(
            node.outputs
        ):
            front.update(graph.activations(node))
    return front


def _steps(node: Node) -> Sequence[Node]:
    return node.attrs["function"].nodes if node.op == "Table" else [node]


def _activates(node: Node) -> bool:
    if node.op == "Clip":
        return bool(node.attrs["min"] <= 0 and node.attrs["max"] < math.inf)
    return node.op == "Softmax" or (node.pointwise and node.op not in _ARITHMETIC)
