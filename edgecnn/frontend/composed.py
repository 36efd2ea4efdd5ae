"""Readers for the ONNX operators that the graph's own can express."""

import itertools
import math

import numpy as np

from edgecnn.graph.build import Builder
from edgecnn.graph.operators.arithmetic import binary
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.unsupported import Unsupported


@reads("Identity", "Dropout")
def _nothing(b: Builder, n: Call) -> str:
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


@reads("Celu", "Selu")
def _scaled_elu(b: Builder, n: Call) -> str:
    n.leave_to_runtime()
    if n.op == "Celu":
        alpha = n.attrs.get("alpha", 1.0)
        return b.add("Mul", b.add("Elu", b.add("Mul", n.x, 1 / alpha)), alpha)
    y = b.add("Elu", n.x, alpha=n.attrs.get("alpha", 1.6732632))
    return b.add("Mul", y, n.attrs.get("gamma", 1.050701))


@reads("Softsign")
def _softsign(b: Builder, n: Call) -> str:
    return b.add("Mul", n.x, b.add("Div", 1.0, b.add("Add", b.add("Abs", n.x), 1.0)))


@reads("ThresholdedRelu")
def _thresholded(b: Builder, n: Call) -> str:
    n.leave_to_runtime()
    return b.add("Mul", n.x, b.add("Less", n.attrs.get("alpha", 1.0), n.x))


@reads("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(b: Builder, n: Call) -> str:
    op = "ReduceMax" if n.op == "GlobalMaxPool" else "ReduceMean"
    return b.add(op, n.x, axes=list(range(2, n.rank)))


@reads("CumSum")
def _running_sum(b: Builder, n: Call) -> str:
    n.leave_to_runtime()
    axis = int(n.constant(1).item()) % n.rank
    if n.whole:
        raise Unsupported("on integers")
    sums = np.tri(n.shape()[axis], k=-n.attrs.get("exclusive", 0))
    return b.linear(n.x, sums.T if n.attrs.get("reverse") else sums, axis)


@reads("Trilu")
def _triangle(b: Builder, n: Call) -> str:
    k, upper = (n.ints("k", 1) or [0])[0], n.attrs.get("upper", 1)
    kept = (np.triu if upper else np.tril)(np.ones(n.shape()[-2:]), k)
    return binary(b, "Mul", n.x, b.constant(kept))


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
    y = b.transpose(y, (0, 1, 3, 5, 2, 4) if n.attrs.get("mode") == "CRD" else (0, 3, 5, 1, 2, 4))
    return b.reshape(y, (batch, channels * k * k, rows // k, columns // k))
