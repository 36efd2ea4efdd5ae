"""Readers for the ONNX operators that the graph's own can express."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.operators.arithmetic import binary
from edgecnn.graph.operators.layers import product
from edgecnn.graph.operators.reductions import reduced
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.unsupported import Unsupported

_UNNAMED = "0123456789"  # for the axes that an ellipsis stands for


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


class _Term(NamedTuple):
    """A tensor, and a letter for each of its axes."""

    tensor: str
    letters: str


@reads("Einsum")
def _read(b: Builder, n: Call) -> str:
    given, arrow, result = n.attrs["equation"].replace(" ", "").partition("->")
    terms = []
    for x, letters in zip(n.inputs, given.split(","), strict=True):
        unnamed = len(b.shape(x)) - len(letters.replace("...", ""))
        terms.append(_Term(x, letters.replace("...", _UNNAMED[len(_UNNAMED) - unnamed :])))
        if len(set(terms[-1].letters)) < len(terms[-1].letters):
            raise Unsupported("that takes a diagonal")
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    every = {letter for term in terms for letter in term.letters}
    result = result.replace("...", "".join(sorted(every.intersection(_UNNAMED))))
    while len(terms) > 1:
        needed = result + "".join(term.letters for term in terms[2:])
        terms[:2] = [_contracted(b, *terms[:2], needed=needed)]
    return _arranged(b, terms[0], *result)


def _arranged(b: Builder, term: _Term, *groups: str) -> str:
    """With one axis for each group of letters, and summed over all the others."""
    (x, letters), wanted = term, "".join(groups)
    size = dict(zip(letters, b.shape(x), strict=True))
    if rest := [axis for axis, letter in enumerate(letters) if letter not in wanted]:
        x = b.add("ReduceSum", x, axes=rest)
    x = b.transpose(x, [*(letters.index(c) for c in wanted if c in letters), *rest])
    return b.reshape(x, [math.prod(size.get(letter, 1) for letter in group) for group in groups])


def _contracted(b: Builder, first: _Term, second: _Term, *, needed: str) -> _Term:
    size = dict(zip(second.letters, b.shape(second.tensor), strict=True))
    for letter, length in zip(first.letters, b.shape(first.tensor), strict=True):
        size[letter] = max(length, size.get(letter, 1))
    stack = [c for c in first.letters if c in second.letters and c in needed]
    summed = "".join(c for c in first.letters if c in second.letters and c not in needed)
    rows, columns = (
        "".join(c for c in one.letters if c in needed and c not in other.letters)
        for one, other in ((first, second), (second, first))
    )
    x, y = _arranged(b, first, *stack, rows, summed), _arranged(b, second, *stack, summed, columns)
    letters = "".join(stack) + rows + columns
    z = product(b, x, y) if summed else binary(b, "Mul", x, y)
    return _Term(b.reshape(z, [size[letter] for letter in letters]), letters)
