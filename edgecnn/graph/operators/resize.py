"""Resizing a feature map."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.operators.movement import gather
from edgecnn.graph.reading import Call
from edgecnn.graph.record import Attrs, Kind, Operator
from edgecnn.graph.unsupported import Unsupported

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


def _resize(a: Attrs, x: Tensor) -> Tensor:
    size, coordinates = a["sizes"][2:], a["coordinate_transformation_mode"]
    if a["mode"] == "linear" and coordinates != "asymmetric":
        return F.interpolate(x, size, mode="bilinear", align_corners=coordinates == "align_corners")
    for axis, new in enumerate(size, 2):
        old = x.shape[axis]
        steps = torch.arange(new, device=x.device) * old
        below = x.index_select(axis, steps // new)
        if a["mode"] == "linear":
            above = x.index_select(axis, (steps // new + 1).clamp(max=old - 1))
            below = below.lerp(above, (steps % new / new).reshape(-1, *[1] * (3 - axis)))
        x = below
    return x


def _read(b: Builder, n: Call) -> str:
    mode = n.attrs.get("mode", "nearest")
    coordinates = n.attrs.get("coordinate_transformation_mode", "half_pixel")
    if coordinates == "tf_crop_and_resize":
        raise Unsupported("that crops")
    old, (new, scales) = np.array(n.shape()), _sizes(n)
    if (new == old).all():
        return n.x
    fractional = not np.allclose(new, old * scales)
    if fractional and coordinates == "align_corners" and n.producer != "pytorch":
        raise Unsupported("that aligns corners at a fractional size, where runtimes disagree")
    places = list(map(partial(_positions, coordinates), old, new, scales))
    spatial, y = n.rank == 4 and (new[:2] == old[:2]).all(), n.x
    if mode == "nearest":
        rounding = _ROUNDINGS[n.attrs.get("nearest_mode", "round_prefer_floor")]
        maps = [rounding(x).clip(0, o - 1).astype(int) for x, o in zip(places, old, strict=True)]
        return _nearest(b, y, maps, spatial)
    # torch's corners are those of the whole size, whatever the factor.
    plain = (not fractional or coordinates == "align_corners") and "_for_" not in coordinates
    blurs = n.attrs.get("antialias") and scales.min() < 1
    if mode == "linear" and spatial and plain and not blurs and new[2:].min() > 1:
        coordinates = coordinates.removeprefix("pytorch_").removesuffix("_symmetric")
        return b.add(
            "Resize", y, mode=mode, coordinate_transformation_mode=coordinates, sizes=new.tolist()
        )
    for axis in np.argsort(scales, kind="stable"):
        if scales[axis] != 1:
            y = b.linear(y, _filter(n.attrs, places[axis], old[axis], scales[axis]), axis)
    return y


def _sizes(n: Call) -> tuple[Array, Array]:
    """The result's shape, and the factor along each axis."""
    old = np.array(n.shape())
    axes, new, scales = n.attrs.get("axes", slice(None)), old.copy(), np.ones(n.rank)
    if not (sizes := n.ints("sizes", 3)):
        scales[axes] = n.constant(2)
        return np.floor(old.astype(np.float32) * scales.astype(np.float32)).astype(int), scales
    new[axes] = sizes
    if (policy := n.attrs.get("keep_aspect_ratio_policy", "stretch")) == "stretch":
        return new, new / old
    scales[axes] = (min if policy == "not_larger" else max)((new / old)[axes])
    return np.floor(old * scales + 0.5).astype(int), scales


def _nearest(b: Builder, x: str, maps: list[Array], spatial: bool) -> str:
    """Runtimes round differently unless the factor is whole, so any other case is spelled out."""
    pairs = list(zip(maps, b.shape(x), strict=True))
    whole = spatial and not any(len(m) % old for m, old in pairs)
    if whole and all((m == np.arange(len(m)) * old // len(m)).all() for m, old in pairs):
        plain = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return b.add("Resize", x, mode="nearest", sizes=list(map(len, maps)), **plain)
    for axis, indices in enumerate(maps):
        x = gather(b, x, axis, indices)
    return x


def _positions(coordinates: str, old: int, new: int, scale: float) -> Array:
    """Where each output index falls in the input, in float32 as runtimes compute it."""
    index, factor = np.arange(new, dtype=np.float32), np.float32(scale)
    if coordinates == "align_corners":
        return index * np.float32(old - 1) / np.float32(max(new - 1, 1))
    if coordinates == "asymmetric" or (coordinates == "pytorch_half_pixel" and new == 1):
        return index / factor
    if coordinates == "tf_half_pixel_for_nn":
        return (index + 0.5) / factor
    shift = (old - new / scale) / 2 if coordinates == "half_pixel_symmetric" else 0
    return (index + 0.5) / factor - 0.5 + np.float32(shift)


def _filter(attrs: Attrs, places: Array, old: int, scale: float) -> Array:
    """The share of each input index in each output index. Taps past an end repeat it."""
    stretch = min(scale, 1) if attrs.get("antialias") else 1
    reach = math.ceil(2 / stretch)
    taps = np.floor(places)[:, None].astype(int) + np.arange(1 - reach, reach + 1)
    distances = np.abs(taps - places[:, None]) * stretch
    if attrs["mode"] == "linear":
        weights = (1 - distances).clip(0)
    else:  # Keys's cubic
        a, d = attrs.get("cubic_coeff_a", -0.75), distances
        near, far = np.polyval([a + 2, -a - 3, 0, 1], d), a * np.polyval([1, -5, 8, -4], d)
        weights = np.where(d <= 1, near, far * (d < 2))
    if attrs.get("exclude_outside"):
        weights *= (taps >= 0) & (taps < old)
    matrix = np.zeros((len(places), old))
    np.add.at(matrix, (np.arange(len(places))[:, None], taps.clip(0, old - 1)), weights)
    return np.asarray(matrix / matrix.sum(1, keepdims=True))


Operator(
    "Resize",
    _resize,
    Kind.POOL,
    read=_read,
    as_inputs=("", "", "sizes"),
    keeps_sign=True,
    passes_factor=lambda a: (2, 3),
)
