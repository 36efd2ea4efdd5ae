"""Other spellings of what OpenVINO runs slowly or wrongly."""

import math
from dataclasses import replace

from edgecnn.calibration.scheme import Quantisation
from edgecnn.graph.build import Rewriter, rewrite
from edgecnn.graph.core import Graph, Node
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


def dense_as_convolution(graph: Graph, quantisation: Quantisation) -> tuple[Graph, Quantisation]:
    """Without VNNI, OpenVINO multiplies int8 matrices no faster than floats, except in a
    convolution. Each row becomes a pixel, which moves nothing in its channels-last kernels."""
    layers, readers = dict(quantisation.layers), graph.readers()

    def rule(b: Rewriter, node: Node) -> str | None:
        if node.op != "Linear" or node.output not in layers or node.inputs[0] in b.constants:
            return None
        x, shape, layer = node.inputs[0], b.shape(node.output), layers[node.output]
        # OpenVINO merges two transposes around a reshape wrongly, unless the bias stands between.
        apart = math.prod(shape[:-1]) > 1 and any(other.moves for other in readers[node.output])
        if apart and not layer.bias.any():
            return None
        x = b.reshape(x, (1, math.prod(shape[:-1]), 1, b.shape(x)[-1]))
        weight, bias = layer.weight[..., None, None], layer.bias * (not apart)
        real = b.constants[node.inputs[1]][..., None, None]
        y = b.conv(b.transpose(x, (0, 3, 1, 2)), real, bias)
        b.nodes[-1] = replace(b.nodes[-1], outputs=[node.output])  # which the manifest names
        b.shapes[node.output] = b.shape(y)
        layers[node.output] = replace(layer, weight=weight, bias=bias)
        y = b.reshape(b.transpose(node.output, (0, 2, 3, 1)), shape)
        return b.add("Add", y, layer.bias.reshape(*[1] * (len(shape) - 1), -1)) if apart else y

    return rewrite(graph, rule), replace(quantisation, layers=layers)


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
