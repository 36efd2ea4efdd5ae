"""Rewrites of the roundings that a quantised source has placed."""

from edgecnn.graph.build import Rewriter
from edgecnn.graph.core import Node
from edgecnn.graph.operators.functions import given_bounds
from edgecnn.passes import each_node


@each_node
def without_roundings(b: Rewriter, node: Node) -> str | None:
    return node.inputs[0] if node.op == "Quantize" else None


@each_node
def roundings_as_clips(b: Rewriter, node: Node) -> str | None:
    """For a float file. A quantiser may have left a ReLU to the range that follows it."""
    return _clipped(b, node) if node.op == "Quantize" else None


@each_node
def symmetric_roundings(b: Rewriter, node: Node) -> str | None:
    """For a runtime with no zero points: the finest scale without one that holds the range."""
    if node.op != "Quantize" or not node.attrs["zero_point"]:
        return None
    low, high = given_bounds(node.attrs)
    x = b.add("Relu", *node.inputs) if low == 0 else _clipped(b, node)
    return b.add("Quantize", x, scale=max(-low, high) / 127, zero_point=0)


def _clipped(b: Rewriter, node: Node) -> str:
    low, high = given_bounds(node.attrs)
    return b.add("Clip", *node.inputs, min=low, max=high)
