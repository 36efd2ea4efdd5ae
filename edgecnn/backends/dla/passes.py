"""Equal forms of what a DLA lacks."""

import math

import numpy as np

from edgecnn.backends.dla.limits import KERNEL, WINDOW
from edgecnn.graph.build import Rewriter
from edgecnn.graph.core import Node
from edgecnn.passes import each_node


@each_node
def reductions_as_pools(b: Rewriter, node: Node) -> str | None:
    """Windows that divide the feature map, and for a mean a depthwise convolution over the rest."""
    if node.op not in ("ReduceMean", "ReduceMax") or len(b.shape(x := node.inputs[0])) != 4:
        return None
    if not set(axes := node.attrs["axes"]) <= {2, 3}:
        return None
    mean, sizes = node.op == "ReduceMean", [b.shape(x)[a] if a in axes else 1 for a in (2, 3)]
    while (window := [_largest_divisor(size) for size in sizes]) != [1, 1]:
        attrs = {"kernel_shape": window, "strides": window, "pads": [0] * 4}
        x = (
            b.add("AveragePool", x, count_include_pad=1, **attrs)
            if mean
            else b.add("MaxPool", x, **attrs)
        )
        sizes = [size // side for size, side in zip(sizes, window, strict=True)]
    if sizes == [1, 1]:
        return x
    if not mean or max(sizes) > KERNEL:
        return b.add(node.op, x, axes=axes)
    channels = b.shape(x)[1]
    weight = np.full((channels, 1, *sizes), 1 / math.prod(sizes), np.float32)
    return b.conv(x, weight, np.zeros(channels, np.float32), group=channels)


def _largest_divisor(size: int) -> int:
    return next(side for side in range(WINDOW, 0, -1) if size % side == 0)


@each_node
def plain_functions(b: Rewriter, node: Node) -> str | None:
    x, a = node.inputs[0], node.attrs
    if node.op == "HardSigmoid":
        line = b.add("Add", b.add("Mul", x, a.get("alpha", 0.2)), a.get("beta", 0.5))
        return b.add("Clip", line, min=0.0, max=1.0)
    return b.add("Mul", x, -1.0) if node.op == "Neg" and x not in b.types else None


@each_node
def cropped_afterwards(b: Rewriter, node: Node) -> str | None:
    """A transposed convolution may not crop its own output."""
    if node.op != "ConvTranspose" or not any(pads := node.attrs["pads"]):
        return None
    y = b.add(node.op, *node.inputs, **node.attrs | {"pads": [0] * 4})
    return b.slice(y, {a: range(pads[a - 2], b.shape(y)[a] - pads[a]) for a in (2, 3)})
