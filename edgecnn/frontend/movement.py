"""Readers for operators that move values without changing them."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.unsupported import Unsupported


@reads("Reshape")
def _reshape(b: Builder, n: Call) -> str:
    shape = [n.shape()[i] if size == 0 else int(size) for i, size in enumerate(n.constant(1))]
    return b.reshape(n.x, np.broadcast_to(0, n.shape()).reshape(shape).shape)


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


@reads("Transpose")
def _transpose(b: Builder, n: Call) -> str:
    return b.transpose(n.x, n.attrs.get("perm", range(n.rank)[::-1]))


@reads("Concat")
def _concat(b: Builder, n: Call) -> str:
    parts = [name for name in n.inputs if math.prod(b.shape(name))]
    return parts[0] if len(parts) == 1 else b.add("Concat", *parts, axis=n.axis())


def _take(b: Builder, x: str, axis: int, indices: Array) -> str:
    """A slice where the indices allow it, since runtimes do those better than gathers."""
    steps = set(np.diff(indices).tolist()) or {1}
    if len(steps) == 1 and min(steps) > 0:
        return b.slice(x, {axis: range(int(indices[0]), int(indices[-1]) + 1, min(steps))})
    return b.add("Gather", x, axis=axis, indices=indices.tolist())


@reads("Slice")
def _slice(b: Builder, n: Call) -> str:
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
            y = _take(b, y, axis % n.rank, np.array(kept))
    return b.slice(y, forward)


@reads("Split")
def _split(b: Builder, n: Call) -> list[str]:
    size, count = n.shape()[n.axis()], len(n.node.outputs)
    sizes = n.ints("split", 1) or [math.ceil(size / count)] * count
    edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [b.slice(n.x, {n.axis(): range(start, min(stop, size))}) for start, stop in edges]


@reads("Gather")
def _gather(b: Builder, n: Call) -> str:
    axis, indices = n.axis(), n.constant(1)
    y = _take(b, n.x, axis, indices.ravel() % n.shape()[axis])
    return b.reshape(y, (*n.shape()[:axis], *indices.shape, *n.shape()[axis + 1 :]))


@reads("Expand", "Tile")
def _repeat(b: Builder, n: Call) -> str:
    given = tuple(n.constant(1).tolist())
    shape = (
        np.broadcast_shapes(n.shape(), given) if n.op == "Expand" else np.multiply(n.shape(), given)
    )
    y = b.reshape(n.x, (1,) * (len(shape) - n.rank) + n.shape())
    for axis, (old, new) in enumerate(zip(b.shape(y), shape, strict=True)):
        y = _take(b, y, axis, np.arange(new) % old)
    return y


@reads("Pad")
def _pad(b: Builder, n: Call) -> str:
    given, fill = n.constant(1).reshape(2, -1), n.optional(2)
    pads = np.zeros((2, n.rank), np.int64)
    pads[:, n.ints("axes", 3) or slice(None)] = given
    crops = np.maximum(-pads, 0).tolist()
    y = b.slice(
        n.x, {a: range(crops[0][a], size - crops[1][a]) for a, size in enumerate(n.shape())}
    )
    pads, mode = np.maximum(pads, 0), n.attrs.get("mode", "constant")
    if not pads.any():
        return y
    if mode == "constant" or (mode == "reflect" and n.rank == 4 and not pads[:, :2].any()):
        value = 0.0 if fill is None or not fill.size else float(fill.item())
        return b.add("Pad", y, pads=pads.ravel().tolist(), value=value, mode=mode)
    for axis, size in enumerate(b.shape(y)):
        y = _take(b, y, axis, np.pad(np.arange(size), pads[:, axis], mode))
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


_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


@reads("Resize")
def _resize(b: Builder, n: Call) -> str:
    mode = n.attrs.get("mode", "nearest")
    coordinates = n.attrs.get("coordinate_transformation_mode", "half_pixel")
    if mode == "cubic" or n.attrs.get("antialias"):
        raise Unsupported("with a cubic or antialiasing filter")
    if coordinates not in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"):
        raise Unsupported(f"with {coordinates} coordinates")
    if n.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unsupported("that keeps the aspect ratio")
    old = np.array(n.shape())
    axes, new, scales = n.attrs.get("axes", slice(None)), old.copy(), np.ones(n.rank)
    if sizes := n.ints("sizes", 3):
        new[axes] = sizes
        scales = new / old
    else:
        scales[axes] = n.constant(2)
        new = np.floor(old * scales.astype(np.float32)).astype(np.int64)
    if (new == old).all():
        return n.x
    spatial = n.rank == 4 and (new[:2] == old[:2]).all()
    if mode == "linear":
        if not spatial or not np.allclose(new, old * scales) or new[2:].min() == 1:
            raise Unsupported("that is linear, but not over rows and columns to an exact size")
        coordinates = coordinates.removeprefix("pytorch_")
        return b.add(
            "Resize", n.x, mode=mode, coordinate_transformation_mode=coordinates, sizes=new.tolist()
        )
    rounding = _ROUNDINGS[n.attrs.get("nearest_mode", "round_prefer_floor")]
    maps = [
        rounding(_positions(coordinates, o, w, s)).clip(0, o - 1).astype(np.int64)
        for o, w, s in zip(old, new, scales, strict=True)
    ]
    # Runtimes round differently unless the factor is whole, so any other case is spelled out.
    whole = spatial and not (new % old).any()
    if whole and all(
        (m == np.arange(len(m)) * o // len(m)).all() for m, o in zip(maps, old, strict=True)
    ):
        plain = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return b.add("Resize", n.x, mode=mode, sizes=new.tolist(), **plain)
    y = n.x
    for axis, indices in enumerate(maps):
        y = _take(b, y, axis, indices)
    return y


def _positions(coordinates: str, old: int, new: int, scale: float) -> Array:
    """Where each output index falls in the input, in float32 as runtimes compute it."""
    index, factor = np.arange(new, dtype=np.float32), np.float32(scale)
    if coordinates == "align_corners":
        return index * np.float32(old - 1) / np.float32(max(new - 1, 1))
    if coordinates == "asymmetric" or (coordinates == "pytorch_half_pixel" and new == 1):
        return index / factor
    return (index + 0.5) / factor - 0.5
