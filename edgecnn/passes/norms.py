"""The parts of LayerNorm and of a capsule's squash, in forms that survive int8."""

import math

from edgecnn.graph.build import Rewriter
from edgecnn.graph.core import Node
from edgecnn.passes import each_node


@each_node
def squares_as_dot(b: Rewriter, node: Node) -> str | None:
    """A sum of squares is a vector's product with itself, which accumulates in 32 bits.

    Squaring in int8 first would round every value under a 23rd of the largest to zero.
    """
    if node.op not in ("ReduceSum", "ReduceMean"):
        return None
    square = b.producer(node.inputs[0], "Mul", "Pow")
    if square is None:
        return None
    x, other = square.inputs
    exponent = b.constants.get(other)
    if not (x == other if square.op == "Mul" else exponent is not None and (exponent == 2).all()):
        return None
    shape, axes = b.shape(x), node.attrs["axes"]
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    length = math.prod(shape[axis] for axis in axes)
    count = math.prod(shape) // length
    vectors = b.transpose(x, kept + axes)
    y = b.add(
        "MatMul", b.reshape(vectors, (count, 1, length)), b.reshape(vectors, (count, length, 1))
    )
    y = b.reshape(y, b.shape(node.output))
    return b.add("Mul", y, 1 / length) if node.op == "ReduceMean" else y


@each_node
def divide_by_reciprocal(b: Rewriter, node: Node) -> str | None:
    """TFLite 2.14 has no int8 DIV, and later ones fail when a divisor rounds to zero."""
    if node.op != "Div" or (node.inputs[0] in b.constants and not b.shape(node.inputs[0])):
        return None
    if node.output in b.source.exact:
        return None
    x, divisor = node.inputs
    if divisor in b.constants:
        return b.add("Mul", x, 1 / b.constants[divisor])
    return b.add("Mul", b.add("Div", 1.0, divisor), x)
