"""Rewrites of how values are arranged."""

import math

from edgecnn.graph.build import Rewriter
from edgecnn.graph.core import Node
from edgecnn.passes import each_node


@each_node
def merge_moves(b: Rewriter, node: Node) -> str | None:
    """Two reshapes, or two transposes, are one."""
    before = b.producer(node.inputs[0], node.op) if node.op in ("Reshape", "Transpose") else None
    if before is None:
        return None
    if node.op == "Reshape":
        return b.reshape(before.inputs[0], node.attrs["shape"])
    return b.transpose(before.inputs[0], [before.attrs["perm"][a] for a in node.attrs["perm"]])


@each_node
def fold_pad(b: Rewriter, node: Node) -> str | None:
    """Zero padding before a convolution is the convolution's own."""
    pad = b.producer(node.inputs[0], "Pad") if node.op == "Conv" else None
    if pad is None or pad.attrs["mode"] != "constant" or pad.attrs["value"] != 0:
        return None
    pads = pad.attrs["pads"]
    if any(pads[:2] + pads[4:6]):
        return None
    total = [p + q for p, q in zip(pads[2:4] + pads[6:], node.attrs["pads"], strict=True)]
    return b.add("Conv", pad.inputs[0], *node.inputs[1:], **(node.attrs | {"pads": total}))


@each_node
def flatten_channels_last(b: Rewriter, node: Node) -> str | None:
    """Reorder a dense layer's weights, so that it can flatten NHWC maps as they lie in memory."""
    flatten = b.producer(node.inputs[0], "Reshape") if node.op == "Linear" else None
    if flatten is None or b.producer(flatten.inputs[0], "Transpose"):
        return None
    maps = b.shape(flatten.inputs[0])
    flat = (maps[0], math.prod(maps[1:]))
    if len(maps) != 4 or b.shape(flatten.output) != flat or flat[1] == max(maps[1:]):
        return None
    weight = b.constants[node.inputs[1]]
    weight = weight.reshape(-1, *maps[1:]).transpose(0, 2, 3, 1).reshape(weight.shape)
    x = b.reshape(b.transpose(flatten.inputs[0], (0, 2, 3, 1)), flat)
    return b.add("Linear", x, weight, node.inputs[2])
