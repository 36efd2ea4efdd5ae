"""A manifest's records as the structs of edgecnn.h, for the binding and for a bundle's header."""

from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from edgecnn.board.spec import HeadSpec, Preprocessing, Tensor
from edgecnn.core.arrays import Array

# Each name is that of a constant in edgecnn.h, less its prefix.
Format = IntEnum(
    "Format", "RGB BGR GREY GREY16 GREY_FLOAT NV12 I420 YUYV RGBA BGRA RGB565 RGB565_BE"
)
Resize = IntEnum("Resize", "STRETCH CROP LETTERBOX LINE LETTERBOX_CORNER")
Interpolation = IntEnum("Interpolation", "NEAREST BILINEAR BICUBIC OPENCV_LINEAR DARKNET AREA")
Layout = IntEnum("Layout", "NCHW NHWC")
Type = IntEnum("Type", "FLOAT32 INT8 UINT8 INT32 INT64")


class Input(NamedTuple):
    width: int
    height: int
    format: Format
    resize: Resize
    crop_fraction: float
    interpolation: Interpolation
    pad_value: int
    pixel_scale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    layout: Layout
    type: Type
    scale: float
    zero_point: int


class Output(NamedTuple):
    head: int
    classes: int
    boxes: int
    rows: int
    columns: int
    type: Type
    scale: float
    box_scale: float
    zero_point: int


def input_struct(spec: Preprocessing, tensor: Tensor) -> Input:
    colour = Format.BGR if spec.bgr else Format.RGB
    if tensor.black:  # the model file normalises them
        spec = replace(spec, scale=1, mean=(0,), std=(1,))
    return Input(
        spec.width,
        spec.height,
        Format.GREY if spec.channels == 1 else colour,
        Resize[_constant(spec.resize)],
        float(spec.crop_fraction),
        Interpolation[_constant(spec.interpolation)],
        spec.pad_value,
        float(spec.scale),
        tuple(map(float, spec.mean * 3))[:3],
        tuple(map(float, spec.std * 3))[:3],
        Layout.NHWC if tensor.channels_last else Layout.NCHW,
        Type[_constant(tensor.dtype)],
        tensor.scale or 1.0,
        tensor.zero_point,
    )


def output_struct(code: int, head: HeadSpec, tensor: Tensor) -> Output:
    rows, columns = head.grid or (0, 0)
    scale = float(np.float32(tensor.scale or 1))
    return Output(
        code,
        head.classes,
        head.boxes,
        rows,
        columns,
        Type[_constant(tensor.dtype)],
        scale,
        scale,
        tensor.zero_point,
    )


def _constant(name: str) -> str:
    return name.upper().replace("-", "_")


def in_source_order(stored: Array, tensor: Tensor) -> Array:
    """As the C library reads an output."""
    if tensor.channels_last:
        stored = stored.reshape(tensor.stored_shape).transpose(0, 3, 1, 2)
    return np.ascontiguousarray(stored, tensor.dtype)
