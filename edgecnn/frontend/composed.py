"""Readers for the ONNX operators that the graph's own can express."""

import itertools
import math

import numpy as np
import onnx_ir as ir

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.operators.arithmetic import binary
from edgecnn.graph.operators.movement import gather
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.unsupported import Unsupported


@reads("Identity", "Dropout")
def _nothing(b: Builder, n: Call) -> str:
    return n.x


@reads("Cast")
def _cast(b: Builder, n: Call) -> str:
    if not ir.DataType(n.attrs["to"]).is_floating_point():
        raise Unsupported("to integers")
    return n.x


@reads("Reciprocal")
def _reciprocal(b: Builder, n: Call) -> str:
    return b.add("Div", 1.0, n.x)


@reads("Swish")
def _swish(b: Builder, n: Call) -> str:
    scaled = binary(b, "Mul", n.x, b.constant(n.attrs.get("alpha", 1.0)))
    return b.add("Mul", n.x, b.add("Sigmoid", scaled))


@reads("Mish")
def _mish(b: Builder, n: Call) -> str:
    return b.add("Mul", n.x, b.add("Tanh", b.add("Softplus", n.x)))


@reads("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(b: Builder, n: Call) -> str:
    op = "ReduceMax" if n.op == "GlobalMaxPool" else "ReduceMean"
    return b.add(op, n.x, axes=list(range(2, n.rank)))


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


@reads("Flatten")
def _flatten(b: Builder, n: Call) -> str:
    axis = n.attrs.get("axis", 1)
    return b.reshape(n.x, (math.prod(n.shape()[:axis]), math.prod(n.shape()[axis:])))


@reads("Squeeze", "Unsqueeze")
def _squeeze(b: Builder, n: Call) -> str:
    axes, like = n.ints("axes", 1), np.broadcast_to(0, n.shape())
    if n.op == "Unsqueeze":
        return b.reshape(n.x, np.expand_dims(like, tuple(axes or ())).shape)
    return b.reshape(n.x, like.squeeze(None if axes is None else tuple(axes)).shape)


@reads("Split")
def _split(b: Builder, n: Call) -> list[str]:
    size, count = n.shape()[n.axis()], len(n.used)
    sizes = n.ints("split", 1) or [math.ceil(size / count)] * count
    edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [b.slice(n.x, {n.axis(): range(start, min(stop, size))}) for start, stop in edges]


@reads("Expand", "Tile")
def _repeat(b: Builder, n: Call) -> str:
    given = tuple(n.constant(1).tolist())
    shape = (
        np.broadcast_shapes(n.shape(), given) if n.op == "Expand" else np.multiply(n.shape(), given)
    )
    y = b.reshape(n.x, (1,) * (len(shape) - n.rank) + n.shape())
    for axis, (old, new) in enumerate(zip(b.shape(y), shape, strict=True)):
        y = gather(b, y, axis, np.arange(new) % old)
    return y


@reads("DepthToSpace")
def _depth_to_space(b: Builder, n: Call) -> str:
    (batch, channels, rows, columns), k = n.shape(), n.attrs["blocksize"]
    depth = channels // k**2
    if n.attrs.get("mode") == "CRD":
        y = b.transpose(b.reshape(n.x, (batch * depth, k, k, rows, columns)), (0, 3, 1, 4, 2))
    else:
        y = b.transpose(b.reshape(n.x, (batch, k, k, depth, rows, columns)), (0, 3, 4, 1, 5, 2))
    return b.reshape(y, (batch, depth, rows * k, columns * k))


@reads("SpaceToDepth")
def _space_to_depth(b: Builder, n: Call) -> str:
    (batch, channels, rows, columns), k = n.shape(), n.attrs["blocksize"]
    y = b.reshape(n.x, (batch, channels, rows // k, k, columns // k, k))
    y = b.transpose(y, (0, 3, 5, 1, 2, 4))
    return b.reshape(y, (batch, channels * k * k, rows // k, columns // k))
