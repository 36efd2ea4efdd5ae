"""Operators that run along axes."""

import math
from functools import partial

from edgecnn.graph.build import Builder
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.record import Kind, Operator


def _read_softmax(b: Builder, n: Call) -> str:
    if n.opset >= 13:
        return b.add(n.op, n.x, axis=n.axis(-1))
    axis = n.axis(1)  # before opset 13, it ran over this axis and all after it
    flat = b.reshape(n.x, (*n.shape()[:axis], math.prod(n.shape()[axis:])))
    return b.reshape(b.add(n.op, flat, axis=axis), n.shape())


def reduced(b: Builder, op: str, x: str, axes: list[int]) -> str:
    """Any of ONNX's reductions, with its axes kept."""

    def by(op: str, x: str) -> str:
        return b.add(op, x, axes=axes) if axes else x

    match op:
        case "ReduceL1":
            return by("ReduceSum", b.add("Abs", x))
        case "ReduceSumSquare":
            return by("ReduceSum", b.add("Mul", x, x))
        case "ReduceL2":
            return b.add("Sqrt", reduced(b, "ReduceSumSquare", x, axes))
        case "ReduceLogSum":
            return b.add("Log", by("ReduceSum", x))
        case "ReduceLogSumExp":
            shifted = b.add("Exp", b.add("Sub", x, peak := by("ReduceMax", x)))
            return b.add("Add", b.add("Log", by("ReduceSum", shifted)), peak)
        case "ReduceMin":
            return b.add("Neg", by("ReduceMax", b.add("Neg", x)))
    return by(op, x)


@reads(*(f"Reduce{name}" for name in ("L1", "L2", "LogSum", "LogSumExp", "Min", "SumSquare")))
def _read_reduction(b: Builder, n: Call) -> str:
    given = n.ints("axes", 1) or (() if n.attrs.get("noop_with_empty_axes") else range(n.rank))
    axes = sorted(axis % n.rank for axis in given)
    y = reduced(b, n.op, n.x, axes)
    if n.attrs.get("keepdims", 1):
        return y
    return b.reshape(y, [size for axis, size in enumerate(n.shape()) if axis not in axes])


_reduction = partial(
    Operator, read=_read_reduction, keeps_sign=True, passes_factor=lambda a: a["axes"]
)

_reduction("ReduceMax", lambda a, x: x.amax(a["axes"], keepdim=True), Kind.POOL)
_reduction("ReduceMean", lambda a, x: x.mean(a["axes"], keepdim=True), Kind.POOL, sums=True)
_reduction("ReduceSum", lambda a, x: x.sum(a["axes"], keepdim=True), as_inputs=("axes",), sums=True)
Operator("LogSoftmax", lambda a, x: x.log_softmax(a["axis"]), read=_read_softmax)
Operator("Softmax", lambda a, x: x.softmax(a["axis"]), read=_read_softmax, bounds=lambda a: (0, 1))
