"""Rounding a layer's weights to int8, with one scale per output channel."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edgecnn.calibration.scheme import Affine, IntegerLayer, Scheme
from edgecnn.graph.core import WEIGHT_AXIS, Graph, Node
from edgecnn.runtime.board.spec import Array

_LARGEST_BIAS = 2**30  # leaves half of the int32 accumulator for the products
# XNNPACK refuses a layer in which one step of a sum is 256 steps of the output. Weights that large
# are found only behind a dead input, and would saturate the output at any other.
_LARGEST_GAIN = 255


@dataclass(frozen=True)
class Bounds:
    """What a layer's kernel can hold. `source` is its input's scale, if its bias is an integer."""

    limit: int
    source: Affine | None = None
    coarsest: float = math.inf

    @staticmethod
    def of(node: Node, scheme: Scheme, tensors: Mapping[str, Affine]) -> "Bounds":
        if not scheme.integer_bias:
            return Bounds(scheme.layers[node.output])
        source, result = (
            tensors[node.inputs[0]],
            tensors[scheme.fused.get(node.output, node.output)],
        )
        return Bounds(
            scheme.layers[node.output], source, _LARGEST_GAIN * result.scale / source.scale
        )


def round_to_nearest(graph: Graph, node: Node, bounds: Bounds) -> IntegerLayer:
    weight, bias = (graph.constants[name] for name in node.inputs[1:])
    channels = np.moveaxis(weight, WEIGHT_AXIS[node.op], 0)
    others, limit, source = tuple(range(1, weight.ndim)), bounds.limit, bounds.source
    scales = np.maximum(channels.max(others), -channels.min(others)) / limit
    finest = np.abs(bias) / (source.scale * _LARGEST_BIAS) if source else 0
    scales = np.maximum(scales, finest).clip(1e-9, bounds.coarsest).astype(np.float32)
    integers = np.empty(weight.shape, np.int8)
    for target, values, scale in zip(
        np.moveaxis(integers, WEIGHT_AXIS[node.op], 0), channels, scales, strict=True
    ):  # by channel, to make no float copy of the whole
        target[...] = np.rint(values / scale).clip(-limit, limit)
    return IntegerLayer(integers, scales, stored_bias(bias, scales, source))


def stored_bias(bias: Array, scales: Array, source: Affine | None) -> Array:
    if source is None:
        return bias.astype(np.float32)
    steps = np.rint(bias / (scales.astype(np.float64) * source.scale))
    return np.asarray(steps.clip(-_LARGEST_BIAS * 1.5, _LARGEST_BIAS * 1.5), np.int32)
