"""Other spellings of what OpenVINO runs slowly or wrongly."""

import math
from dataclasses import replace

from edgecnn.graph.build import Rewriter
from edgecnn.graph.core import Node
from edgecnn.passes import each_node


@each_node
def hard_sigmoid_as_clip(b: Rewriter, node: Node) -> str | None:
    """OpenVINO fuses this spelling into a convolution. HardSigmoid has only a reference kernel."""
    if node.op != "HardSigmoid":
        return None
    x, gain = node.inputs[0], 6 * node.attrs.get("alpha", 0.2)
    x = x if math.isclose(gain, 1, rel_tol=1e-6) else b.add("Mul", x, gain)
    x = b.add("Add", x, 6.0 * node.attrs.get("beta", 0.5))
    return b.add("Div", b.add("Clip", x, min=0.0, max=6.0), 6.0)


@each_node
def maximum_as_pool(b: Rewriter, node: Node) -> str | None:
    """OpenVINO's CPU plugin gives wrong results when it fuses a rounding into a ReduceMax."""
    if node.op != "ReduceMax":
        return None
    x, shape = node.inputs[0], list(b.shape(node.inputs[0]))
    if len(shape) == 4 and node.attrs["axes"] == [2, 3]:
        return b.add("MaxPool", x, kernel_shape=shape[2:], strides=[1, 1], pads=[0] * 4)
    for axis in node.attrs["axes"]:
        column = b.reshape(
            x, (1, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
        )
        x = b.add("MaxPool", column, kernel_shape=[shape[axis], 1], strides=[1, 1], pads=[0] * 4)
        shape[axis] = 1
    return b.reshape(x, shape)


@each_node
def shield_slices(b: Rewriter, node: Node) -> str | None:
    """OpenVINO drops a Slice ahead of GatherElements, and then refuses the shapes that result."""
    if node.op != "Foreign" or node.attrs["onnx"].op != "GatherElements":
        return None
    x, indices = node.inputs
    if x in b.types or not b.producer(x, "Slice"):
        return None
    b.nodes.append(replace(node, inputs=[b.add("Neg", x), indices]))
    return b.add("Neg", node.output)
