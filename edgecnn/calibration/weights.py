"""Per-channel quantisation of a layer's weights, each rounded to the nearest level."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edgecnn.calibration.scheme import (
    Affine,
    Form,
    IntegerLayer,
    Quantisation,
    Scheme,
    dynamic_inputs,
)
from edgecnn.core.arrays import Array
from edgecnn.graph.core import Node

_LARGEST_BIAS = 2**30  # leaves half of the int32 accumulator for the products
# XNNPACK refuses a layer in which one step of a sum is 256 steps of the output. Weights that large
# are found only behind a dead input, and would saturate the output at any other.
_LARGEST_MULTIPLIER = 255


@dataclass(frozen=True)
class Bounds:
    """What a layer's kernel can hold. `source` is its input's scale, if its bias is an integer.
    `levels` is how high each input channel goes, of 255, if products are added in 16 bits."""

    limit: int
    source: Affine | None = None
    coarsest: float = math.inf
    levels: Array | None = None

    @staticmethod
    def of(node: Node, scheme: Scheme, tensors: Mapping[str, Affine]) -> "Bounds":
        if not scheme.integer_bias or node.output in scheme.dynamic:
            return Bounds(scheme.layers[node.output])
        source, result = tensors[node.inputs[0]], scheme.fused.get(node.output, node.output)
        step = tensors[result].scale if result in tensors else math.inf
        coarsest = _LARGEST_MULTIPLIER * step / source.scale
        return Bounds(scheme.layers[node.output], source, coarsest)


def nearest(form: Form, tensors: dict[str, Affine]) -> Quantisation:
    graph, scheme = form
    layers = {}
    for node in (node for node in graph.nodes if node.output in scheme.layers):
        weight, bias = (graph.constants[name] for name in node.inputs[1:])
        layers[node.output] = round_to_nearest(node, Bounds.of(node, scheme, tensors), weight, bias)
    return Quantisation(tensors, layers, dynamic_inputs(form))


def round_to_nearest(node: Node, bounds: Bounds, weight: Array, bias: Array) -> IntegerLayer:
    channels = np.moveaxis(weight, node.facts.weight_axis, 0)
    others, limit, source = tuple(range(1, weight.ndim)), bounds.limit, bounds.source
    scales = np.maximum(channels.max(others), -channels.min(others))
    scales = scales / (limit - limit % scales.max() if counts(weight, limit) else limit)
    finest = np.abs(bias) / (source.scale * _LARGEST_BIAS) if source else 0
    if bounds.levels is not None:
        finest = np.maximum(finest, _largest_pair(weight, bounds.levels) / np.iinfo(np.int16).max)
    scales = np.maximum(scales, finest).clip(1e-9, bounds.coarsest).astype(np.float32)
    integers = np.empty(weight.shape, np.int8)
    rows = np.moveaxis(integers, node.facts.weight_axis, 0)
    for index, scale in enumerate(scales):  # by channel, to make no float copy of the whole
        rows[index] = np.rint(channels[index] / scale).clip(-limit, limit)
    return IntegerLayer(integers, scales, stored_bias(bias, scales, source))


def counts(weight: Array, limit: int) -> bool:
    """Whether it is one row of small whole numbers, as a YOLO weighs its bins. int8 holds those."""
    return (
        weight.size == weight.shape[1]
        and 1 < np.abs(weight).max() <= limit
        and not (weight % 1).any()
    )


def _largest_pair(weight: Array, levels: Array) -> Array:
    """For each output, the most that two neighbouring input channels can add up to."""
    inputs = weight.shape[1] // 2 * 2
    reach = np.repeat(
        levels.reshape(-1, weight.shape[1]), len(weight) * weight.shape[1] // len(levels), 0
    )
    products = (weight.reshape(*reach.shape, -1) * reach[..., None])[:, :inputs]
    return np.asarray(np.abs(products[:, ::2] + products[:, 1::2]).max((1, 2), initial=0))


def stored_bias(bias: Array, scales: Array, source: Affine | None) -> Array:
    if source is None:
        return bias.astype(np.float32)
    steps = np.rint(bias / (scales.astype(np.float64) * source.scale))
    return np.asarray(steps.clip(-_LARGEST_BIAS * 1.5, _LARGEST_BIAS * 1.5), np.int32)
