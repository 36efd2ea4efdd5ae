"""Resizing a map."""

from collections.abc import Callable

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
        y = gather(b, y, axis, indices)
    return y


def _positions(coordinates: str, old: int, new: int, scale: float) -> Array:
    """Where each output index falls in the input, in float32 as runtimes compute it."""
    index, factor = np.arange(new, dtype=np.float32), np.float32(scale)
    if coordinates == "align_corners":
        return index * np.float32(old - 1) / np.float32(max(new - 1, 1))
    if coordinates == "asymmetric" or (coordinates == "pytorch_half_pixel" and new == 1):
        return index / factor
    return (index + 0.5) / factor - 0.5


Operator(
    "Resize",
    _resize,
    Kind.POOL,
    read=_read,
    as_inputs=("", "", "sizes"),
    keeps_sign=True,
    passes_factor=lambda a: (2, 3),
)
