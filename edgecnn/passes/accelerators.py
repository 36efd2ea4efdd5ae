"""Equal forms for accelerators, which work on feature maps and have small windows."""

from functools import partial

from edgecnn.graph.build import Rewriter, rewrite
from edgecnn.graph.core import Node
from edgecnn.passes import Pass, each_node

_REACH = 3  # of a pool's window, to each side


@each_node
def narrow_maxima(b: Rewriter, node: Node) -> str | None:
    """A wide window that keeps the size, as in a spatial pyramid, is several narrow ones."""
    if node.op != "MaxPool":
        return None
    a, x, reach = node.attrs, node.inputs[0], node.attrs["pads"][0]
    if (
        a["kernel_shape"] != [2 * reach + 1] * 2
        or a["pads"] != [reach] * 4
        or a["strides"] != [1, 1]
    ):
        return None
    while reach:
        step = min(reach, _REACH)
        x = b.add("MaxPool", x, kernel_shape=[2 * step + 1] * 2, strides=[1, 1], pads=[step] * 4)
        reach -= step
    return x


def dense_as_convolution(widest: int) -> Pass:
    """Dense layers, and the functions between them, keep to four axes. A kernel may be `widest`."""
    return partial(rewrite, rule=partial(_dense_as_convolution, widest=widest))


def _dense_as_convolution(b: Rewriter, node: Node, widest: int) -> str | None:
    x, shape = node.inputs[0], b.shape(node.output)
    if len(shape) != 2 or x in b.constants:
        return None
    before = b.producer(x, "Reshape")
    maps = before.inputs[0] if before and len(b.shape(before.inputs[0])) == 4 else None
    if maps and b.shape(maps)[0] != shape[0]:
        maps = None
    if node.op == "Linear":
        if maps is None or max(b.shape(maps)[2:]) > widest:
            maps = b.reshape(x, (*b.shape(x), 1, 1))
        weight, bias = (b.constants[name] for name in node.inputs[1:])
        return b.reshape(b.conv(maps, weight.reshape(-1, *b.shape(maps)[1:]), bias), shape)
    if (
        maps
        and node.pointwise
        and not any(map(b.shape, node.inputs[1:]))
        and node.output not in b.types
    ):
        return b.reshape(b.add(node.op, maps, *node.inputs[1:], **node.attrs), shape)
    return None
