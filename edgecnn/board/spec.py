"""What goes into a model and what comes out, as data that travels with the weights."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from typing import Dict, Optional, Tuple

import numpy as np

from ..core.arrays import Array, Shape
from ..core.errors import UsageError, option

_LARGEST_SIDE = 4096

DEFAULT_SCORE, DEFAULT_IOU = 0.25, 0.5
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RESIZES = ("stretch", "crop", "letterbox", "line", "letterbox-corner")
# The first three are Pillow's, which antialias. The next two do not: OpenCV's INTER_LINEAR samples
# at pixel centres, and darknet aligns the corners.
INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "opencv-linear", "darknet", "area")


class Precision(str, Enum):
    """How a model file holds its numbers."""

    FP32 = "fp32"
    FP16 = "fp16"
    INT8 = "int8"

    def __str__(self) -> str:
        return self.value

    @property
    def integer(self) -> bool:
        """Whether it needs scales, and so calibration."""
        return self.value.startswith("int")


def is_picture(shape: Shape) -> bool:
    return len(shape) == 4 and shape[1] in (1, 3)


def check_shape(shape: Shape) -> None:
    if min(shape, default=1) < 1:
        raise UsageError(
            "An input's sizes must be 1 or more, as in 1,3,224,224, not "
            f"{','.join(map(str, shape))}."
        )
    if not is_picture(shape) or shape[0] > 1:
        if math.prod(shape) > 3 * _LARGEST_SIDE**2:
            raise UsageError(
                f"An input may have at most {3 * _LARGEST_SIDE**2:,} values, and {list(shape)} has "
                f"more. Give a smaller {option('input_shape')}."
            )
    elif shape[2] * shape[3] > _LARGEST_SIDE**2:
        raise UsageError(
            f"An input may have at most {_LARGEST_SIDE}×{_LARGEST_SIDE} pixels, not "
            f"{shape[3]}×{shape[2]}. Give a smaller {option('input_shape')}."
        )


@dataclass(frozen=True)
class Preprocessing:
    """Image to tensor: resize, then `(pixel * scale - mean) / std` in the model's channel order.

    `crop` scales the image to cover the size divided by `crop_fraction` and takes the centre.
    `letterbox` scales it to fit, and fills the rest with the grey level `pad_value`, as does
    `letterbox-corner` from the top left. `line` scales it to the height, and pads or squeezes it.
    A pixel has `depth` bits: it runs from 0 to 255, or to 65535, or is a float.
    """

    height: int
    width: int
    channels: int = 3
    resize: str = "stretch"
    crop_fraction: float = 1.0
    interpolation: str = "bilinear"
    bgr: bool = False
    scale: float = 1 / 255
    mean: Tuple[float, ...] = (0.0, 0.0, 0.0)
    std: Tuple[float, ...] = (1.0, 1.0, 1.0)
    pad_value: int = 114
    depth: int = 8

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return (1, self.channels, self.height, self.width)

    @property
    def pads(self) -> bool:
        return self.resize not in ("stretch", "crop")


@dataclass(frozen=True)
class BloomFilter:
    """A set of images, each of which has set `hashes` of the `bits`. Those are in base64."""

    hashes: int
    bits: str


@dataclass(frozen=True)
class Weights:
    """Where a model's weights came from. `warning` is set when they are good for timing only.

    `seen` are the images that `train` taught them, which no score may count. `validated` are those
    by which it chose among its epochs, which a score has to mention.
    """

    source: str
    sha256: Optional[str] = None
    warning: Optional[str] = None
    seen: Tuple[BloomFilter, ...] = ()
    validated: Tuple[BloomFilter, ...] = ()

    @property
    def trained(self) -> bool:
        return self.warning is None


Spans = Tuple[Tuple[int, ...], ...]  # each is a start, a stop and a step


def indices_of(spans: Spans) -> Array:
    return np.sort(np.concatenate([np.arange(*span) for span in spans]))


@dataclass(frozen=True)
class Part:
    """Indices of an output's `channel_axis` that hold one quantity, and are judged on its scale.

    Without `spans`, the part is the whole output.
    `scores` run from 0 to 1. A `guessed` part is told from the rest only by its smaller values.
    """

    spans: Spans = ()
    scores: bool = False
    guessed: bool = False


@dataclass(frozen=True)
class Tensor:
    """An input or output of the stored model: real = (stored - zero_point) * scale.

    `shape` and the axes are in the source model's order. With `channels_last`, the file holds
    that NCHW shape as NHWC. An input with `black` and `white` takes a picture's own bytes: those
    are each channel's real values for 0 and for 255.
    """

    name: str
    shape: Tuple[int, ...]
    dtype: str = "float32"
    channels_last: bool = False
    scale: Optional[float] = None
    zero_point: int = 0
    channel_axis: int = 0
    parts: Tuple[Part, ...] = ()
    black: Tuple[float, ...] = ()
    white: Tuple[float, ...] = ()

    @property
    def integer(self) -> bool:
        """Whether the values are whole numbers or booleans in themselves, such as indices."""
        return self.scale is None and not self.black and np.dtype(self.dtype).kind != "f"

    @property
    def stored_shape(self) -> tuple[int, ...]:
        order = (0, 2, 3, 1) if self.channels_last else range(len(self.shape))
        return tuple(self.shape[axis] for axis in order)

    def from_bytes(self, content: bytes) -> Array:
        return np.frombuffer(content, self.dtype).reshape(self.stored_shape).copy()

    def encode(self, real: Array) -> Array:
        """An input as the source model takes it, to the file's layout and type."""
        if self.scale is not None:
            real = np.clip(np.rint(real / np.float32(self.scale)) + self.zero_point, -128, 127)
        if self.channels_last:
            real = real.transpose(0, 2, 3, 1)
        if self.black:
            black, white = np.array([self.black, self.white], np.float32)
            real = np.clip(np.rint((real - black) * (255 / (white - black))), 0, 255)
        return np.asarray(real, self.dtype, order="C")

    def decode(self, stored: Array) -> Array:
        """An output as the file gives it, to the source model's layout and values."""
        stored = stored.reshape(self.stored_shape)
        if self.channels_last:
            stored = stored.transpose(0, 3, 1, 2)
        real = stored.astype(self.dtype if self.integer else np.float32, order="C")
        if self.scale is not None:
            real = (real - np.float32(self.zero_point)) * np.float32(self.scale)
        return real


@dataclass(frozen=True)
class HeadSpec:
    """How to read the outputs. The file in `runtime/heads` of that `kind` explains the rest.

    `score` and `iou` are the thresholds for a user who gives none.
    """

    kind: str
    classes: int = 0
    softmax: bool = False
    grid: Tuple[int, ...] = ()
    boxes: int = 0
    keypoints: Tuple[int, ...] = ()
    traits: Tuple[str, ...] = ()
    strides: Tuple[int, ...] = ()
    order: Tuple[int, ...] = ()
    black: Tuple[float, ...] = ()
    white: Tuple[float, ...] = ()
    score: float = DEFAULT_SCORE
    iou: float = DEFAULT_IOU


@dataclass(frozen=True)
class CHead:
    """A struct of edgecnn.h that describes the outputs, with its members by name."""

    struct: str
    members: Dict[str, object]
