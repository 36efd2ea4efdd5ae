"""Rounding a layer's weights to int8, with one scale per output channel."""

import numpy as np

from edgecnn.calibration.scheme import Affine, IntegerLayer
from edgecnn.graph.core import WEIGHT_AXIS, Graph, Node
from edgecnn.runtime.board.spec import Array

_LARGEST_BIAS = 2**30  # leaves half of the int32 accumulator for the products


def round_to_nearest(graph: Graph, node: Node, limit: int, source: Affine | None) -> IntegerLayer:
    """`source` is the input's scale where the bias must be an integer, and otherwise None."""
    weight, bias = (graph.constants[name] for name in node.inputs[1:])
    channels = np.moveaxis(weight, WEIGHT_AXIS[node.op], 0)
    others = tuple(range(1, weight.ndim))
    scales = floored(np.maximum(channels.max(others), -channels.min(others)) / limit, bias, source)
    integers = np.empty(weight.shape, np.int8)
    for target, values, scale in zip(
        np.moveaxis(integers, WEIGHT_AXIS[node.op], 0), channels, scales, strict=True
    ):
        target[...] = np.rint(values / scale)  # by channel, to make no float copy of the whole
    return IntegerLayer(integers, scales, stored_bias(bias, scales, source))


def floored(scales: Array, bias: Array, source: Affine | None) -> Array:
    """Scales that are never zero, and coarse enough for the bias to fit in 32 bits."""
    floor = np.abs(bias) / (source.scale * _LARGEST_BIAS) if source else 0
    return np.asarray(np.maximum(np.maximum(scales, floor), 1e-9), np.float32)


def stored_bias(bias: Array, scales: Array, source: Affine | None) -> Array:
    if source is None:
        return bias.astype(np.float32)
    steps = np.rint(bias / (scales.astype(np.float64) * source.scale))
    return np.asarray(steps.clip(-_LARGEST_BIAS * 1.5, _LARGEST_BIAS * 1.5), np.int32)
