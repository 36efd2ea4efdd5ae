"""Operators that move values without changing them, and padding."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.reading import Call
from edgecnn.graph.record import Attrs, Kind, Operator
from edgecnn.graph.unsupported import Unsupported
from edgecnn.graph.windows import padded


def _read_reshape(b: Builder, n: Call) -> str:
    shape = [n.shape()[i] if size == 0 else int(size) for i, size in enumerate(n.constant(1))]
    return b.reshape(n.x, np.broadcast_to(0, n.shape()).reshape(shape).shape)


def _read_transpose(b: Builder, n: Call) -> str:
    return b.transpose(n.x, n.attrs.get("perm", range(n.rank)[::-1]))


def _read_concat(b: Builder, n: Call) -> str:
    parts = [name for name in n.inputs if math.prod(b.shape(name))]
    return parts[0] if len(parts) == 1 else b.add("Concat", *parts, axis=n.axis())


def gather(b: Builder, x: str, axis: int, indices: Array) -> str:
    """A slice where the indices allow it, since runtimes do those better than gathers."""
    if x in b.constants:
        return b.constant(b.constants[x].take(indices, axis))
    steps = set(np.diff(indices).tolist()) or {1}
    if len(steps) == 1 and min(steps) > 0:
        return b.slice(x, {axis: range(int(indices[0]), int(indices[-1]) + 1, min(steps))})
    return b.add("Gather", x, axis=axis, indices=indices.tolist())


def broadcast(b: Builder, x: str, shape: Sequence[int]) -> str:
    """Repeated along each axis, until it has `shape`."""
    x = b.reshape(x, (1,) * (len(shape) - len(b.shape(x))) + b.shape(x))
    for axis, (old, new) in enumerate(zip(b.shape(x), shape, strict=True)):
        x = gather(b, x, axis, np.arange(new) % old)
    return x


def _read_slice(b: Builder, n: Call) -> str:
    starts, ends = n.constant(1).tolist(), n.constant(2).tolist()
    axes, steps = n.ints("axes", 3) or range(len(starts)), n.ints("steps", 4) or [1] * len(starts)
    y, forward = n.x, {}
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        kept = range(n.shape()[axis])[slice(*bounds)]
        if not kept:
            raise Unsupported("with an empty result")
        if kept.step > 0:
            forward[axis % n.rank] = kept
        else:
            y = gather(b, y, axis % n.rank, np.array(kept))
    return b.slice(y, forward)


def _read_pad(b: Builder, n: Call) -> str:
    given, fill = n.constant(1).reshape(2, -1), n.optional(2)
    pads = np.zeros((2, n.rank), np.int64)
    pads[:, n.ints("axes", 3) or slice(None)] = given
    crops = np.maximum(-pads, 0).tolist()
    kept = {a: range(crops[0][a], size - crops[1][a]) for a, size in enumerate(n.shape())}
    if not all(kept.values()):
        raise Unsupported("that crops all of its input away")
    y = b.slice(n.x, kept)
    pads, mode = np.maximum(pads, 0), n.attrs.get("mode", "constant")
    if not pads.any():
        return y
    if mode == "constant" or (mode == "reflect" and n.rank == 4 and not pads[:, :2].any()):
        value = 0.0 if fill is None or not fill.size else float(fill.item())
        return b.add("Pad", y, pads=pads.ravel().tolist(), value=value, mode=mode)
    for axis, size in enumerate(b.shape(y)):
        y = gather(b, y, axis, np.pad(np.arange(size), pads[:, axis], mode))
    return y


def _slice(a: Attrs, x: Tensor) -> Tensor:
    return x[tuple(map(slice, a["starts"], a["ends"], a["steps"]))]


def _gather(a: Attrs, x: Tensor) -> Tensor:
    return x.index_select(a["axis"], torch.tensor(a["indices"], device=x.device))


def _padded_axes(a: Attrs) -> list[int] | None:
    axes = np.flatnonzero(np.reshape(a["pads"], (2, -1)).any(0))
    return list(axes) if a["value"] in (0, -math.inf) else None


_move = partial(Operator, kind=Kind.MOVE, keeps_sign=True)

_move("Concat", lambda a, *inputs: torch.cat(inputs, a["axis"]), read=_read_concat)
_move("Gather", _gather, read=None, as_inputs=("indices",))
_move("Reshape", lambda a, x: x.reshape(a["shape"]), read=_read_reshape, as_inputs=("shape",))
_move("Slice", _slice, read=_read_slice, as_inputs=("starts", "ends", "axes", "steps"))
_move("Transpose", lambda a, x: x.permute(a["perm"]), read=_read_transpose)
Operator(
    "Pad",
    lambda a, x: padded(x, a["pads"], a["value"], a["mode"]),
    Kind.POOL,
    read=_read_pad,
    as_inputs=("pads", "value"),
    passes_factor=_padded_axes,
)
