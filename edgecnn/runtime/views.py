"""Where each quantity lies in a model's stored outputs, as the structs of edgecnn.h."""

import math
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from edgecnn.board.outputs import MOST_GRIDS, OutputMap
from edgecnn.board.spec import indices_of
from edgecnn.core.arrays import Array
from edgecnn.runtime.answers import Outputs
from edgecnn.runtime.structs import Type

Flag = IntFlag("Flag", "CORNERS RELATIVE EVERY_CLASS NO_NMS BACKGROUND CELL_POINTS Y_FIRST")
UNSEEN = 65535


class View(NamedTuple):
    tensor: int = 0
    channels: int = 0
    start: int = 0
    item_step: int = 0
    channel_step: int = 0
    type: Type = Type.FLOAT32
    scale: float = 1.0
    zero_point: int = 0


class Map(NamedTuple):
    values: View = View()
    width: int = 0
    height: int = 0


class Grids(NamedTuple):
    stride: int = 0
    priors: int = 0
    sizes: tuple[float, ...] = (0.0,) * 2 * MOST_GRIDS


class Objects(NamedTuple):
    items: int
    candidates: int
    flags: int
    boxes: View
    scores: View
    objectness: View = View()
    classes: View = View()
    x: View = View()
    y: View = View()
    visibility: View = View()
    coefficients: View = View()
    prototypes: Map = Map()
    grids: Grids = Grids()


class Segmentation(NamedTuple):
    map: Map
    threshold: float


def view_of(outputs: OutputMap, index: int, axis: int | None, channels: range) -> View:
    """Those indices of one output's `axis`. Its items run over the other axes."""
    pieces = outputs.outputs[index].pieces
    piece = next(p for p in pieces if not p.spans or channels.start in indices_of(p.spans))
    tensor = outputs.tensors[piece.tensor]
    if piece.spans:
        axis, held = piece.axis, indices_of(piece.spans)
        if tensor.shape[axis] == len(held):
            places = np.searchsorted(held, channels).tolist()
            channels = range(places[0], places[-1] + 1, places[1] - places[0] if places[1:] else 1)
    order = (0, 2, 3, 1) if tensor.channels_last else range(len(tensor.shape))
    steps = {a: math.prod(tensor.stored_shape[place + 1 :]) for place, a in enumerate(order)}
    item_step = min((s for a, s in steps.items() if a != axis and tensor.shape[a] > 1), default=0)
    step = 0 if axis is None else steps[axis]
    return View(
        piece.tensor,
        len(channels),
        channels.start * step,
        item_step,
        channels.step * step,
        Type[tensor.dtype.replace("bool", "uint8").upper()],
        float(np.float32(tensor.scale or 1) * np.float32(piece.factor)),
        tensor.zero_point,
    )


def on_grids(objects: Objects, outputs: OutputMap) -> Objects:
    """With the table by which the first output's boxes and keypoints are still to be decoded."""
    if not (grids := outputs.outputs[0].grids):
        return objects
    if any(piece.coding == "keypoints" for piece in outputs.outputs[0].pieces):
        objects = objects._replace(flags=objects.flags | Flag.CELL_POINTS)
    sizes = (*grids.sizes, *Grids().sizes)[: 2 * MOST_GRIDS]
    return objects._replace(grids=Grids(grids.stride, grids.anchors, sizes))


def in_place(stored: Outputs, outputs: OutputMap) -> tuple[Array, ...]:
    """As the binding takes them."""
    pairs = zip(stored, outputs.tensors, strict=False)
    return tuple(np.ascontiguousarray(y, tensor.dtype) for y, tensor in pairs)
