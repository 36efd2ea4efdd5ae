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


@reads("ReduceL2", "ReduceSumSquare")
def _read_reduction(b: Builder, n: Call) -> str:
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


_reduction = partial(
    Operator, read=_read_reduction, keeps_sign=True, passes_factor=lambda a: a["axes"]
)

_reduction("ReduceMax", lambda a, x: x.amax(a["axes"], keepdim=True), Kind.POOL)
_reduction("ReduceMean", lambda a, x: x.mean(a["axes"], keepdim=True), Kind.POOL, sums=True)
_reduction("ReduceSum", lambda a, x: x.sum(a["axes"], keepdim=True), as_inputs=("axes",), sums=True)
Operator("LogSoftmax", lambda a, x: x.log_softmax(a["axis"]), read=_read_softmax)
Operator("Softmax", lambda a, x: x.softmax(a["axis"]), read=_read_softmax, bounds=lambda a: (0, 1))
