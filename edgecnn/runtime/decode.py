"""A model's outputs to answers, through the C library."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgecnn.board.spec import HeadSpec, Preprocessing, Tensor
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.runtime import _native
from edgecnn.runtime.boxes import check_iou
from edgecnn.runtime.structs import input_struct, output_struct

DEFAULT_TOP = 5
DEFAULT_SCORE = 0.25
DEFAULT_IOU = 0.5


@dataclass(frozen=True)
class Prediction:
    index: int
    label: str
    score: float


@dataclass(frozen=True)
class Detection:
    """`box` is x1, y1, x2, y2 in the image's pixels, clipped to it. `index` is the class."""

    box: tuple[float, float, float, float]
    index: int
    label: str
    score: float


class Decoder:
    """Reads the first output of a classifier or a detector, in the form that `tensor` states."""

    def __init__(
        self, head: HeadSpec, tensor: Tensor, spec: Preprocessing, labels: Sequence[str] | None
    ) -> None:
        self._input = input_struct(spec, Tensor("", spec.shape))
        self._output = output_struct(head, tensor)
        self._head, self._tensor, self._labels = head, tensor, labels

    def classify(self, stored: Array, top: int) -> list[Prediction]:
        best = _native.classify(self._output, self._in_source_order(stored), min(top, sys.maxsize))
        return [Prediction(index, self._label(index), score) for index, score in best]

    def detect(
        self, stored: Array, width: int, height: int, score: float, iou: float, top: int | None
    ) -> list[Detection]:
        limit = sys.maxsize if top is None else min(top, sys.maxsize)
        values, options = self._in_source_order(stored), (iou, score, False)
        try:
            found = _native.detect(self._input, width, height, self._output, values, options, limit)
        except ValueError as error:
            raise EdgeCNNError(
                f"Cannot read an output of shape {list(stored.shape)} as a {self._head.kind} head "
                f"with {self._head.classes} classes, for an image of {width}×{height}. {error}"
            ) from error
        return [Detection(box, index, self._label(index), value) for box, index, value in found]

    def _in_source_order(self, stored: Array) -> Array:
        if self._tensor.channels_last:
            stored = stored.reshape(self._tensor.stored_shape).transpose(0, 3, 1, 2)
        return np.ascontiguousarray(stored, self._tensor.dtype)

    def _label(self, index: int) -> str:
        return self._labels[index] if self._labels else str(index)


def check_limits(top: int | None, score: float, iou: float) -> None:
    check_iou(iou)
    if math.isnan(score) or score > 1:
        raise UsageError(f"The score threshold must be at most 1, such as 0.25, not {score}.")
    if top is not None and top < 1:
        raise UsageError(f"top must be 1 or more, not {top}.")


def decode_detections(
    outputs: Sequence[Array],
    head: HeadSpec,
    spec: Preprocessing,
    labels: Sequence[str] | None,
    *,
    width: int,
    height: int,
    score: float = DEFAULT_SCORE,
    iou: float = DEFAULT_IOU,
    top: int | None = None,
) -> list[Detection]:
    """One image's float outputs, with or without the batch axis, to its detections, best first.

    `width` and `height` are the image's before preprocessing.
    """
    check_limits(top, score, iou)
    output = np.asarray(outputs[0], np.float32)
    decoder = Decoder(head, Tensor("", output.shape), spec, labels)
    return decoder.detect(output, width, height, score, iou, top)
