"""Multiplications and additions by constants, folded into neighbouring layers."""

import math

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Rewriter
from edgecnn.graph.core import Node
from edgecnn.graph.scaling import scale_inputs, scale_outputs
from edgecnn.passes import each_node


def per_channel(b: Rewriter, node: Node, axis: int) -> Array | None:
    """The constant of an Add or Mul as one value per index of `axis`, if it is one."""
    if node.op not in ("Add", "Mul") or node.inputs[1] not in b.constants:
        return None
    values, shape = b.constants[node.inputs[1]], b.shape(node.inputs[0])
    if not shape or shape != b.shape(node.output):
        return None
    if values.size == 1 or values.size == values.shape[axis]:
        return np.broadcast_to(values.ravel(), shape[axis])
    return None


@each_node
def fold_into_previous(b: Rewriter, node: Node) -> str | None:
    """Batch norm, a bias or a layer scale after a layer with weights."""
    layer = b.feeder(node.inputs[0])
    if layer is None or not layer.weighted:
        return None
    if (values := per_channel(b, node, b.graph.channel_axis(layer))) is None:
        return None
    constants, (_, weight, bias) = b.constants, layer.inputs
    if node.op == "Mul":
        constants[weight] = scale_outputs(constants[weight], layer, values)
    constants[bias] = constants[bias] * values if node.op == "Mul" else constants[bias] + values
    return layer.output


@each_node
def fold_into_next(b: Rewriter, node: Node) -> str | None:
    """LayerNorm's gain and shift before a dense layer. Zero padding would not see a shift."""
    if node.op not in ("Linear", "Conv"):
        return None
    constants, (x, weight, bias) = b.constants, node.inputs
    while before := b.feeder(x, "Add", "Mul"):
        values = per_channel(b, before, b.graph.channel_axis(node))
        if values is None or (before.op == "Add" and any(node.attrs.get("pads", ()))):
            break
        product = scale_inputs(constants[weight], node, values)
        if before.op == "Mul":
            constants[weight] = product
        else:
            constants[bias] = constants[bias] + product.reshape(len(product), -1).sum(1)
        x = before.inputs[0]
    if x == node.inputs[0]:
        return None
    return b.add(node.op, x, weight, bias, **node.attrs)


@each_node
def as_depthwise(b: Rewriter, node: Node) -> str | None:
    """What is left becomes a 1×1 depthwise convolution, whose gains and shifts stay exact in int8.

    As a MUL and an ADD, all the constants would share one scale, and round twice.
    """
    if node.op not in ("Add", "Mul") or math.prod(b.shape(node.inputs[1])) == 1:
        return None
    if node.output in b.source.exact:
        return None
    axis = int(np.argmax(b.shape(node.inputs[1])))
    values = per_channel(b, node, axis)
    if values is None:
        return None
    if node.op == "Mul":
        after = b.next(node.output)
        if after and after.op == "Add" and _varies_alike(b, node, after):
            return None  # the Add takes it along
        return depthwise(b, node.inputs[0], axis, values, np.zeros_like(values))
    before = b.feeder(node.inputs[0], "Mul")
    if before is None or not _varies_alike(b, before, node):
        return None
    return depthwise(b, before.inputs[0], axis, b.constants[before.inputs[1]], values)


def _varies_alike(b: Rewriter, first: Node, second: Node) -> bool:
    one, other = first.inputs[1], second.inputs[1]
    return {one, other} <= b.constants.keys() and b.shape(one) == b.shape(other)


def depthwise(b: Rewriter, x: str, axis: int, gains: Array, shifts: Array) -> str:
    """`x` times a gain plus a shift for each index of `axis`, as a 1×1 convolution."""
    shape, channels = b.shape(x), gains.size
    weight, bias = np.array(gains).reshape(-1, 1, 1, 1), np.array(shifts)
    if len(shape) == 4 and axis == 1:
        return b.conv(x, weight, bias, group=channels)
    # In TFLite's channels-last layout these transposes cost nothing when `axis` is the last.
    order = [a for a in range(len(shape)) if a != axis] + [axis]
    last = b.transpose(x, order)
    rows = b.reshape(last, (1, 1, math.prod(shape) // channels, channels))
    y = b.conv(b.transpose(rows, (0, 3, 1, 2)), weight, bias, group=channels)
    y = b.reshape(b.transpose(y, (0, 2, 3, 1)), b.shape(last))
    return b.transpose(y, np.argsort(order).tolist())
