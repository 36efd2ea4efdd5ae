"""Readers for arithmetic, activations, reductions and normalisation.

What opset 13 lacks (GELU, LayerNorm, ...) is spelled out in the pattern that runtimes fuse again.
"""

import functools
import math

import numpy as np
import onnx_ir as ir

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.unsupported import Unsupported


def binary(b: Builder, op: str, x: str, y: str) -> str:
    """Brings both operands to one rank, and turns `- c` and `/ c` into `+` and `*`."""
    constants = b.graph.constants
    if x in constants and op in ("Add", "Mul", "Max", "Min"):
        x, y = y, x
    if y in constants and op in ("Sub", "Div"):
        op, y = (
            ("Add", b.constant(-constants[y]))
            if op == "Sub"
            else ("Mul", b.constant(1 / constants[y]))
        )
    rank = max(len(b.shape(x)), len(b.shape(y)))
    x, y = (b.reshape(t, (1,) * (rank - len(b.shape(t))) + b.shape(t)) for t in (x, y))
    x, y = (
        b.constant(float(constants[t].item())) if t in constants and constants[t].size == 1 else t
        for t in (x, y)
    )
    if y in constants and not b.shape(y):
        value = float(constants[y])
        if (op, value) in (("Add", 0), ("Mul", 1), ("Pow", 1)):
            return x
        if op == "PRelu":
            return b.add("LeakyRelu", x, alpha=value)
    return b.add(op, x, y)


@reads("Add", "Sub", "Mul", "Div", "Pow", "PRelu", "Max", "Min", "Sum")
def _arithmetic(b: Builder, n: Call) -> str:
    op = "Add" if n.op == "Sum" else n.op
    return functools.reduce(lambda x, y: binary(b, op, x, y), n.inputs)


@reads("Abs", "Elu", "Erf", "Exp", "HardSigmoid", "LeakyRelu", "Log", "Neg", "Relu", "Sigmoid")
@reads("Softplus", "Sqrt", "Tanh")
def _function(b: Builder, n: Call) -> str:
    return b.add(n.op, n.x, **n.attrs)


@reads("Identity", "Dropout")
def _nothing(b: Builder, n: Call) -> str:
    return n.x


@reads("Cast")
def _cast(b: Builder, n: Call) -> str:
    if not ir.DataType(n.attrs["to"]).is_floating_point():
        raise Unsupported("to integers")
    return n.x


@reads("Clip")
def _clip(b: Builder, n: Call) -> str:
    low, high = (
        default if bound is None else float(bound.item())
        for bound, default in ((n.optional(1), -math.inf), (n.optional(2), math.inf))
    )
    return b.add("Relu", n.x) if low == 0 and high > 1e38 else b.add("Clip", n.x, min=low, max=high)


@reads("Reciprocal")
def _reciprocal(b: Builder, n: Call) -> str:
    return b.add("Div", 1.0, n.x)


@reads("HardSwish")
def _hard_swish(b: Builder, n: Call) -> str:
    return b.add("Mul", n.x, b.add("HardSigmoid", n.x, alpha=1 / 6, beta=0.5))


@reads("Swish")
def _swish(b: Builder, n: Call) -> str:
    scaled = binary(b, "Mul", n.x, b.constant(n.attrs.get("alpha", 1.0)))
    return b.add("Mul", n.x, b.add("Sigmoid", scaled))


@reads("Mish")
def _mish(b: Builder, n: Call) -> str:
    return b.add("Mul", n.x, b.add("Tanh", b.add("Softplus", n.x)))


@reads("Gelu")
def _gelu(b: Builder, n: Call) -> str:
    if n.attrs.get("approximate") == "tanh":
        cubic = b.add("Add", n.x, b.add("Mul", b.add("Pow", n.x, 3.0), 0.044715))
        step = b.add("Tanh", b.add("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        step = b.add("Erf", b.add("Div", n.x, math.sqrt(2)))
    return b.add("Mul", b.add("Mul", n.x, b.add("Add", step, 1.0)), 0.5)


@reads("Softmax", "LogSoftmax")
def _softmax(b: Builder, n: Call) -> str:
    if n.opset >= 13:
        return b.add(n.op, n.x, axis=n.axis(-1))
    axis = n.axis(1)  # before opset 13, it ran over this axis and all after it
    flat = b.reshape(n.x, (*n.shape()[:axis], math.prod(n.shape()[axis:])))
    return b.reshape(b.add(n.op, flat, axis=axis), n.shape())


@reads("ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2", "ReduceSumSquare")
def _reduce(b: Builder, n: Call) -> str:
    given = n.ints("axes", 1)
    if not given and n.attrs.get("noop_with_empty_axes"):
        return n.x
    axes = sorted(axis % n.rank for axis in given or range(n.rank))
    if n.op in ("ReduceL2", "ReduceSumSquare"):
        y = b.add("ReduceSum", b.add("Mul", n.x, n.x), axes=axes)
        y = b.add("Sqrt", y) if n.op == "ReduceL2" else y
    else:
        y = b.add(n.op, n.x, axes=axes)
    if n.attrs.get("keepdims", 1):
        return y
    return b.reshape(y, [size for axis, size in enumerate(n.shape()) if axis not in axes])


@reads("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(b: Builder, n: Call) -> str:
    op = "ReduceMax" if n.op == "GlobalMaxPool" else "ReduceMean"
    return b.add(op, n.x, axes=list(range(2, n.rank)))


def _standardise(b: Builder, x: str, axes: list[int], epsilon: float) -> str:
    centred = b.add("Sub", x, b.add("ReduceMean", x, axes=axes))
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


@reads("LayerNormalization")
def _layer_norm(b: Builder, n: Call) -> str:
    y = _standardise(b, n.x, list(range(n.axis(-1), n.rank)), n.attrs.get("epsilon", 1e-5))
    for op, operand in zip(("Mul", "Add"), n.inputs[1:], strict=False):
        y = binary(b, op, y, operand) if operand else y
    return y


@reads("InstanceNormalization", "GroupNormalization")
def _group_norm(b: Builder, n: Call) -> str:
    batch, channels = n.shape()[:2]
    groups = n.attrs.get("num_groups", channels)
    flat = b.reshape(n.x, (batch, groups, math.prod(n.shape()[1:]) // groups))
    y = b.reshape(_standardise(b, flat, [2], n.attrs.get("epsilon", 1e-5)), n.shape())
    scale, shift = (np.repeat(n.constant(i), channels // n.shape(i)[0]) for i in (1, 2))
    return _per_channel(b, y, scale, shift)
