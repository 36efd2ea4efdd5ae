"""Whether a manifest's values are in range, and agree with each other."""

from __future__ import annotations

import dataclasses
import math
from typing import Iterator, Sequence

import numpy as np

from .manifest import Manifest
from .outputs import BOX_CODINGS, SourceOutput
from .spec import INTERPOLATIONS, RESIZES, Preprocessing, Spans, Tensor, indices_of

_WHOLE = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_TYPES = ("bool", "float16", "float32", "float64", *_WHOLE)
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def faults(manifest: Manifest) -> Iterator[str]:
    """Each names its key. Only the first is to be trusted, since later checks build on earlier."""
    yield from _numbers(manifest, "")
    if manifest.format < 1 or manifest.target.threads == 0:
        yield f"'{'format' if manifest.format < 1 else 'target.threads'}' must be 1 or more"
    if "/" in (delegate := manifest.target.delegate or "") and not delegate.startswith("/"):
        yield "'target.delegate' must be a library's name, or its full path"
    if not manifest.outputs:
        yield "'outputs' is empty"
    yield from _tensor(manifest.input, "input")
    for key, tensors in (("more_inputs", manifest.more_inputs), ("outputs", manifest.outputs)):
        for index, tensor in enumerate(tensors):
            yield from _tensor(tensor, f"{key}[{index}]")
    if manifest.preprocessing:
        yield from _preprocessing(manifest.preprocessing, manifest.input)
    for index, output in enumerate(manifest.source_outputs):
        grids, frame = output.grids, manifest.frame
        if grids and (grids.height, grids.width) != (frame.height, frame.width):
            yield f"'source_outputs[{index}].grids' are not for the input's size"
        if not _pieces_fit(output, manifest.outputs):
            yield f"the 'pieces' of 'source_outputs[{index}]' do not fit the 'outputs'"
    held = {piece.tensor for output in manifest.output_map.outputs for piece in output.pieces}
    if len(held) != len(manifest.outputs):
        yield "one of the 'outputs' is in none of the 'source_outputs'"
    if not (manifest.head.score <= 1 and 0 <= manifest.head.iou <= 1):
        yield "'head.score' and 'head.iou' must be from 0 to 1"
    classes, labels = manifest.head.classes, manifest.labels
    if labels and classes and len(labels) != classes:
        yield f"there are {len(labels)} 'labels', but 'head.classes' is {classes}"


def _numbers(value: object, key: str) -> Iterator[str]:
    if dataclasses.is_dataclass(value):
        for name, item in vars(value).items():
            yield from _numbers(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, tuple):
        for item in value:
            yield from _numbers(item, key)
    elif isinstance(value, (int, float)):
        negative = value < 0 and isinstance(value, int) and not key.endswith("zero_point")
        if negative or not abs(value) < (_LARGEST_FLOAT if isinstance(value, float) else 2**63):
            yield f"'{key}' is out of range"


def _tensor(tensor: Tensor, key: str) -> Iterator[str]:
    rank = len(tensor.shape)
    if tensor.dtype not in _TYPES:
        yield f"'{key}.dtype' cannot be '{tensor.dtype}'"
    if tensor.channels_last and rank != 4:
        yield f"'{key}.channels_last' needs a 'shape' of four sizes"
    if tensor.scale is None:
        if tensor.zero_point:
            yield f"'{key}' has a 'zero_point', but no 'scale'"
    elif np.float32(tensor.scale) <= 0:
        yield f"'{key}.scale' must be above zero"
    elif tensor.dtype != "int8":
        yield f"'{key}' has a 'scale', which does not go with the 'dtype' {tensor.dtype}"
    elif not -128 <= tensor.zero_point <= 127:
        yield f"'{key}.zero_point' must be from -128 to 127"
    if (tensor.black or tensor.white) and not _takes_pixels(tensor, key):
        yield f"'{key}.black' and '{key}.white' are for a picture's bytes, with channels last"
    if tensor.channel_axis >= max(rank, 1):
        yield f"'{key}.channel_axis' is no axis of its 'shape'"
    if not all(_are_spans(part.spans) for part in tensor.parts):
        yield f"each of the 'spans' in '{key}.parts' needs a start, a stop and a step"


def _takes_pixels(tensor: Tensor, key: str) -> bool:
    if not (key == "input" and tensor.dtype == "uint8" and tensor.channels_last):
        return False
    rising = all(np.float32(a) < np.float32(z) for a, z in zip(tensor.black, tensor.white))
    return rising and len(tensor.black) == len(tensor.white) == tensor.shape[1]


def _are_spans(spans: Spans) -> bool:
    return all(len(span) == 3 and span[2] for span in spans)


def _pieces_fit(output: SourceOutput, tensors: Sequence[Tensor]) -> bool:
    """Whether they lie in their tensors, and hold each of the output's indices once."""
    shape, axis, pieces = output.shape, output.axis, output.pieces
    if not pieces or any(p.tensor >= len(tensors) or np.float32(p.factor) <= 0 for p in pieces):
        return False
    if not pieces[0].spans:
        return len(pieces) == 1 and tensors[pieces[0].tensor].shape == shape
    if axis >= len(shape) or not all(p.spans and _are_spans(p.spans) for p in pieces):
        return False
    others = shape[:axis] + shape[axis + 1 :]
    for piece in pieces:
        held, count = tensors[piece.tensor].shape, sum(len(range(*span)) for span in piece.spans)
        if piece.axis >= len(held) or held[: piece.axis] + held[piece.axis + 1 :] != others:
            return False
        if held[piece.axis] not in (count, shape[axis]):
            return False
        if not _coding_fits(output, piece.coding, count):
            return False
    indices = indices_of(tuple(span for piece in pieces for span in piece.spans))
    return len(indices) == shape[axis] and bool((indices == np.arange(len(indices))).all())


def _coding_fits(output: SourceOutput, coding: str | None, count: int) -> bool:
    if coding is None:
        return True
    grids, shape = output.grids, output.shape
    if not grids or len(shape) != 3 or shape[0] != 1 or not output.axis:
        return False
    cells = grids.cells(shape[3 - output.axis])
    if cells is None or len(grids.sizes) != (2 * cells[-1, 3] + 2 if grids.anchors else 0):
        return False
    return not count % 2 if coding == "keypoints" else coding in BOX_CODINGS and count == 4


def _preprocessing(spec: Preprocessing, tensor: Tensor) -> Iterator[str]:
    choices = {
        "channels": (1, 3),
        "resize": RESIZES,
        "interpolation": INTERPOLATIONS,
        "depth": (8, 16, 32),
    }
    for name, allowed in choices.items():
        if getattr(spec, name) not in allowed:
            yield f"'preprocessing.{name}' must be one of {', '.join(map(str, allowed))}"
    if spec.shape[1:] != tensor.shape[1:] or not math.prod(tensor.shape):
        yield (
            f"the 'channels', 'height' and 'width' of 'preprocessing' are {list(spec.shape[1:])}, "
            f"but 'input.shape' is {list(tensor.shape)}"
        )
    for name, values in (("mean", spec.mean), ("std", spec.std)):
        if len(values) != spec.channels and (len(values) not in (1, 3) or len(set(values)) > 1):
            yield f"'preprocessing.{name}' needs a value for each of {spec.channels} channels"
    for name, least in (("scale", spec.scale), ("std", min(spec.std))):
        if np.float32(least) <= 0:
            yield f"'preprocessing.{name}' must be above zero"
    if not 0.1 <= spec.crop_fraction <= 1:
        yield "'preprocessing.crop_fraction' must be from 0.1 to 1"
    if spec.pad_value > 255:
        yield "'preprocessing.pad_value' must be from 0 to 255"
