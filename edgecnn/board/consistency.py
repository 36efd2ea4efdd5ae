"""Whether a manifest's values are in range, and agree with each other."""

from __future__ import annotations

import dataclasses
import math
from typing import Iterator

import numpy as np

from .manifest import Manifest
from .spec import INTERPOLATIONS, RESIZES, Preprocessing, Tensor

_WHOLE = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_TYPES = ("bool", "float16", "float32", "float64", *_WHOLE)
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def faults(manifest: Manifest) -> Iterator[str]:
    """Each names its key. Only the first is to be trusted, since later checks build on earlier."""
    yield from _numbers(manifest, "")
    if manifest.format < 1 or manifest.target.threads == 0:
        yield f"'{'format' if manifest.format < 1 else 'target.threads'}' must be 1 or more"
    if not manifest.outputs:
        yield "'outputs' is empty"
    yield from _tensor(manifest.input, "input")
    for key, tensors in (("more_inputs", manifest.more_inputs), ("outputs", manifest.outputs)):
        for index, tensor in enumerate(tensors):
            yield from _tensor(tensor, f"{key}[{index}]")
    if manifest.preprocessing:
        yield from _preprocessing(manifest.preprocessing, manifest.input)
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
    for name, axis in (("field_axis", tensor.field_axis), ("channel_axis", tensor.channel_axis)):
        if axis >= max(rank, 1):
            yield f"'{key}.{name}' is no axis of its 'shape'"
    if fields := tensor.fields:
        edges = [0, *(field.stop for field in fields)]
        joined = all(f.start == edge < f.stop for f, edge in zip(fields, edges))
        if not (rank and joined and edges[-1] == tensor.shape[tensor.field_axis]):
            yield f"'{key}.fields' do not cover its 'field_axis'"
        if min(np.float32(field.gain) for field in fields) <= 0:
            yield f"each 'gain' in '{key}.fields' must be above zero"
    if any(len(span) != 3 or not span[2] for part in tensor.parts for span in part.spans):
        yield f"each of the 'spans' in '{key}.parts' needs a start, a stop and a step"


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
