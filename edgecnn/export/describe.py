"""Preprocessing, head and labels: from the user's options, then the model, then custom."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgecnn.board.spec import INTERPOLATIONS, RESIZES, HeadSpec, Preprocessing
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError, UsageError, unknown
from edgecnn.core.options import option
from edgecnn.core.text import read_text
from edgecnn.models import imagenet

HEADS = ("classifier", "yolov1", "yolov8", "raw")
RAW = HeadSpec("raw")
_LARGEST_SIDE = 4096
_GUESSED = ("resize", "interpolation", "bgr", "scale", "mean", "std")


@dataclass(frozen=True)
class Overrides:
    """What the user said about the model. None is left to the model, or to custom."""

    input_shape: Sequence[int] | None = None
    scale: float | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    bgr: bool | None = None
    resize: str | None = None
    crop_fraction: float | None = None
    interpolation: str | None = None
    labels: Sequence[str] | None = None
    head: str | None = None

    def __post_init__(self) -> None:
        for kind, choices in (
            ("resize", RESIZES),
            ("interpolation", INTERPOLATIONS),
            ("head", HEADS),
        ):
            if (value := getattr(self, kind)) is not None and value not in choices:
                raise unknown(kind, value, choices)
        if self.input_shape is not None:
            check_shape(tuple(self.input_shape))
        if self.scale is not None and not 0 < self.scale <= 1:
            raise UsageError(
                f"{option('scale')} multiplies pixels of 0 to 255, so give 1/255 or 1, not "
                f"{self.scale:g}."
            )
        if not all(map(math.isfinite, self.mean or ())):
            raise UsageError(f"{option('mean')} must be finite numbers, such as 0.485,0.456,0.406.")
        if not all(0 < value < math.inf for value in self.std or ()):
            raise UsageError(f"{option('std')} must be above zero, such as 0.229,0.224,0.225.")
        if self.crop_fraction is not None and not 0.1 <= self.crop_fraction <= 1:
            raise UsageError(f"{option('crop_fraction')} must be from 0.1 to 1, such as 0.875.")
        if self.crop_fraction is not None and self.resize not in (None, "crop"):
            raise UsageError(
                f"{option('crop_fraction')} goes with {option('resize', 'crop')}. Leave one of "
                "them out."
            )

    @property
    def shape(self) -> Shape | None:
        return None if self.input_shape is None else tuple(self.input_shape)


def check_shape(shape: Shape) -> None:
    if len(shape) != 4 or shape[0] != 1 or shape[1] not in (1, 3) or min(shape) < 1:
        raise UsageError(
            f"The input shape must be 1,C,H,W with 1 or 3 channels, such as 1,3,224,224, "
            f"not {','.join(map(str, shape))}."
        )
    if shape[2] * shape[3] > _LARGEST_SIDE**2:
        raise UsageError(
            f"An input may have at most {_LARGEST_SIDE}×{_LARGEST_SIDE} pixels, not "
            f"{shape[3]}×{shape[2]}. Give a smaller {option('input_shape')}."
        )


def choose_preprocessing(
    known: Preprocessing | None, trusted: bool, shape: Shape, head: HeadSpec, user: Overrides
) -> tuple[Preprocessing, tuple[str, ...]]:
    """The preprocessing, and the names of its parts that nobody confirmed."""
    channels = shape[1]
    given: dict[str, Any] = {
        key: getattr(user, key)
        for key in (*_GUESSED, "crop_fraction")
        if getattr(user, key) is not None
    }
    for key in given.keys() & {"mean", "std"}:
        if len(given[key]) not in (1, channels):
            raise UsageError(
                f"{option(key)} needs one value, or one for each of the {channels} channels."
            )
        given[key] = tuple(map(float, given[key])) * (channels // len(given[key]))
    if "crop_fraction" in given:
        given["resize"] = "crop"
    spec = known
    if spec is None or spec.channels != channels:
        trusted = False
        spec = Preprocessing(0, 0, channels, mean=(0.0,) * channels, std=(1.0,) * channels)
        if (
            head.kind == "classifier"
            and channels == 3
            and not given.keys() & {"scale", "mean", "std"}
        ):
            spec = replace(spec, mean=imagenet.MEAN, std=imagenet.STD)
    if head.kind == "yolov8":
        spec = replace(spec, resize="letterbox", interpolation="opencv-linear")
    spec = replace(spec, height=shape[2], width=shape[3], **given)
    if spec.resize != "crop":
        spec = replace(spec, crop_fraction=1.0)
    if max(spec.mean) > 255 * spec.scale * 1.001:
        raise UsageError(
            f"The mean {max(spec.mean):g} is brighter than white, since pixels are first "
            f"multiplied by {spec.scale:g}. Add {option('scale', '1')}, or give {option('mean')} "
            f"and {option('std')} in those units."
        )
    settled = {*given, *(("resize", "interpolation") if user.head == "yolov8" else ())}
    return spec, () if trusted else tuple(key for key in _GUESSED if key not in settled)


def read_labels(file: str | Path) -> tuple[str, ...]:
    """One name per line, in the order of the model's classes."""
    lines = read_text(file, "labels file").split("\n")
    return tuple(" ".join(line.split()) for line in lines if line.strip())


def choose_head(kind: str | None, outputs: list[Array], labels: tuple[str, ...] | None) -> HeadSpec:
    """From the outputs for one image. With no `kind`, they and the labels decide."""
    shape = outputs[0].shape
    rows = shape[1] if len(outputs) == 1 and len(shape) == 3 else 0
    scored = rows > 4 and 0 <= outputs[0][:, 4:].min() <= outputs[0][:, 4:].max() <= 1
    vector = len(outputs) == 1 and len(shape) > 1 and outputs[0].size == shape[1] > 1
    if kind is None and labels and scored and rows == 4 + len(labels):
        kind = "yolov8"
    if kind == "raw" or (kind is None and not vector):
        return RAW
    if vector and kind in (None, "classifier"):
        scores = bool(outputs[0].min() >= 0 and outputs[0].max() <= 1)
        return HeadSpec("classifier", shape[1], softmax=not scores)
    if kind == "yolov8" and rows > 4:
        if not scored:
            raise EdgeCNNError(
                f"{option('head', 'yolov8')} needs [1, 4 + classes, N] with scores from 0 to 1, "
                f"and the model's {list(shape)} holds other values. YOLOv5, YOLOv10, pose and "
                f"segmentation models have other layouts. Use {option('head', 'raw')}."
            )
        return HeadSpec(kind, rows - 4)
    if kind == "yolov1" and len(outputs) == 1 and len(shape) == 4:
        classes = len(labels) if labels else shape[3] - 10  # the paper has two boxes per cell
        if 0 < classes < shape[3] and (shape[3] - classes) % 5 == 0:
            return HeadSpec(kind, classes, grid=shape[1:3], boxes=(shape[3] - classes) // 5)
    found = ", ".join(str(list(output.shape)) for output in outputs)
    expected = {"yolov8": "4 + classes, N", "yolov1": "rows, columns, 5 × boxes + classes"}
    raise EdgeCNNError(
        f"{option('head', kind)} needs one output of shape [1, "
        f"{expected.get(str(kind), 'classes')}], but the model gives {found}. Use "
        f"{option('head', 'raw')}."
    )


def check_labels(labels: tuple[str, ...], head: HeadSpec) -> None:
    if head.kind != "raw" and len(labels) != head.classes:
        raise EdgeCNNError(
            f"There are {len(labels)} labels, but the model has {head.classes} classes. "
            "Give one name per line, in the model's order."
        )
