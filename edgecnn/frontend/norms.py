"""Readers for normalisations."""

import math

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.operators.arithmetic import binary
from edgecnn.graph.operators.reductions import reduced
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.unsupported import Unsupported


def standardise(b: Builder, x: str, axes: list[int], epsilon: float, centre: bool = True) -> str:
    centred = b.add("Sub", x, b.add("ReduceMean", x, axes=axes)) if centre else x
    variance = b.add("ReduceMean", b.add("Pow", centred, 2.0), axes=axes)
    return b.add("Div", centred, b.add("Sqrt", b.add("Add", variance, epsilon)))


def _per_channel(b: Builder, x: str, scale: Array, shift: Array) -> str:
    shape = (-1, *[1] * (len(b.shape(x)) - 2))
    for op, values, neutral in (("Mul", scale, 1), ("Add", shift, 0)):
        if np.any(values != neutral):
            x = binary(b, op, x, b.constant(values.reshape(shape)))
    return x


@reads("BatchNormalization")
def _batch_norm(b: Builder, n: Call) -> str:
    if n.attrs.get("training_mode"):
        raise Unsupported("in training mode (call .eval() before exporting)")
    gain, shift, mean, variance = (n.constant(i).astype(np.float64) for i in range(1, 5))
    gain = gain / np.sqrt(variance + n.attrs.get("epsilon", 1e-5))
    return _per_channel(b, n.x, gain, shift - mean * gain)


@reads("InstanceNormalization", "GroupNormalization")
def _group_norm(b: Builder, n: Call) -> str:
    batch, channels = n.shape()[:2]
    groups = n.attrs.get("num_groups", channels)
    flat = b.reshape(n.x, (batch, groups, math.prod(n.shape()[1:]) // groups))
    y = b.reshape(standardise(b, flat, [2], n.attrs.get("epsilon", 1e-5)), n.shape())
    scale, shift = (np.repeat(n.constant(i), channels // n.shape(i)[0]) for i in (1, 2))
    return _per_channel(b, y, scale, shift)


@reads("RMSNormalization")
def _rms_norm(b: Builder, n: Call) -> str:
    axes, epsilon = list(range(n.axis(-1), n.rank)), n.attrs.get("epsilon", 1e-5)
    return binary(b, "Mul", standardise(b, n.x, axes, epsilon, centre=False), n.inputs[1])


@reads("MeanVarianceNormalization")
def _mean_variance(b: Builder, n: Call) -> str:
    axes = sorted(axis % n.rank for axis in n.attrs.get("axes", (0, 2, 3)))
    return standardise(b, n.x, axes, 1e-18)


@reads("LpNormalization")
def _unit_length(b: Builder, n: Call) -> str:
    length = reduced(b, f"ReduceL{n.attrs.get('p', 2)}", n.x, [n.axis(-1)])
    return b.add("Div", n.x, b.add("Max", length, 1e-12))


@reads("LRN")
def _local_response(b: Builder, n: Call) -> str:
    """A band matrix adds up the squares of each channel's neighbours."""
    n.leave_to_runtime()
    size, channels = n.attrs["size"], n.shape()[1]
    band = np.tri(channels, k=size // 2) - np.tri(channels, k=-(size + 1) // 2)
    sums = b.linear(b.add("Mul", n.x, n.x), band * n.attrs.get("alpha", 1e-4) / size, 1)
    shifted = b.add("Add", sums, n.attrs.get("bias", 1.0))
    return b.add("Mul", n.x, b.add("Pow", shifted, -n.attrs.get("beta", 0.75)))
