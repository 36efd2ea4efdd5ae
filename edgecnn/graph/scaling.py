"""Multiplying a layer's channels by factors."""

from edgecnn.core.arrays import Array
from edgecnn.graph.core import Node


def scale_outputs(weight: Array, node: Node, gains: Array) -> Array:
    """The layer's weight with each output channel multiplied by its gain."""
    if node.facts.weight_axis == 0:
        return weight * gains.reshape(-1, *[1] * (weight.ndim - 1))
    groups = node.attrs["group"]
    grouped = weight.reshape(groups, -1, *weight.shape[1:])
    return (grouped * gains.reshape(groups, 1, -1, 1, 1)).reshape(weight.shape)


def scale_inputs(weight: Array, node: Node, gains: Array) -> Array:
    """The layer's weight with each input channel multiplied by its gain."""
    if node.facts.weight_axis == 1:
        return weight * gains.reshape(-1, 1, 1, 1)
    groups = node.attrs.get("group", 1)
    grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    return (grouped * gains.reshape(groups, 1, -1, 1)).reshape(weight.shape)


def per_output(node: Node, values: Array, rank: int) -> Array:
    """One value for each output channel, shaped to broadcast against the layer's weight."""
    return values.reshape(-1, *[1] * (rank - node.facts.weight_axis - 1))


def compact(values: Array) -> Array:
    """The smallest array that broadcasts to `values`. It has their rank, or is a scalar."""
    for axis in range(values.ndim):
        first = values.take([0], axis)
        values = first if (values == first).all() else values
    return values.reshape(()) if values.size == 1 else values
