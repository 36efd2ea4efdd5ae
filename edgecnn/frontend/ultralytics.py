"""What Ultralytics and YOLOv5 write about a model into its ONNX file."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from edgecnn.board.spec import Preprocessing
from edgecnn.core.arrays import Shape
from edgecnn.frontend.source import Source


def _value(metadata: Mapping[str, str], key: str) -> Any:
    with suppress(KeyError, ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(metadata[key])
    return None


def usual_shapes(metadata: Mapping[str, str]) -> dict[str, Shape]:
    """For a file that takes any size, the one that it was exported at."""
    match _value(metadata, "imgsz"), _value(metadata, "channels") or 3:
        case [int(height), int(width)], int(channels):
            return {"": (1, channels, height, width)}
    return {}


def described(source: Source, metadata: Mapping[str, str]) -> Source:
    with suppress(LookupError, TypeError):
        names = _value(metadata, "names")
        source = replace(source, labels=tuple(str(names[index]) for index in range(len(names))))
    if source.labels is None or "stride" not in metadata or not source.takes_pictures:
        return source
    task, (_, channels, height, width) = metadata.get("task", "detect"), source.shape
    spec = Preprocessing(height, width, channels, mean=(0.0,) * channels, std=(1.0,) * channels)
    if task == "classify":
        return replace(source, task=task, preprocessing=replace(spec, resize="crop"))
    resize = "stretch" if "DETR" in metadata.get("head", "") else "letterbox"
    spec = replace(spec, resize=resize, interpolation="opencv-linear")
    return replace(source, task=task, preprocessing=spec)
