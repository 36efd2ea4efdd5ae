"""Where each quantity lies in a model's stored outputs, as the structs of edgecnn.h."""

import math
from collections.abc import Sequence
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from edgecnn.board.spec import Tensor
from edgecnn.core.arrays import Array
from edgecnn.runtime.answers import Outputs
from edgecnn.runtime.structs import Type

Flag = IntFlag("Flag", "CORNERS RELATIVE EVERY_CLASS NO_NMS BACKGROUND CELL_POINTS Y_FIRST")
UNSEEN, MOST_PRIORS = 65535, 16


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
    sizes: tuple[float, ...] = (0.0,) * 2 * MOST_PRIORS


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


def view_of(tensors: Sequence[Tensor], index: int, axis: int | None, channels: range) -> View:
    """Those indices of one output's `axis`. Its items run over the other axes."""
    tensor = tensors[index]
    order = (0, 2, 3, 1) if tensor.channels_last else range(len(tensor.shape))
    steps = {a: math.prod(tensor.stored_shape[place + 1 :]) for place, a in enumerate(order)}
    item_step = min((s for a, s in steps.items() if a != axis and tensor.shape[a] > 1), default=0)
    step, gains = 0 if axis is None else steps[axis], tensor.gains().ravel()
    gain = gains[channels.start if tensor.fields else 0]
    return View(
        index,
        len(channels),
        channels.start * step,
        item_step,
        channels.step * step,
        Type[tensor.dtype.replace("bool", "uint8").upper()],
        float(np.float32(tensor.scale or 1) * gain),
        tensor.zero_point,
    )


def in_place(stored: Outputs, tensors: Sequence[Tensor]) -> tuple[Array, ...]:
    """The outputs that a head reads, as the binding takes them."""
    return tuple(np.ascontiguousarray(y, t.dtype) for y, t in zip(stored, tensors, strict=False))
