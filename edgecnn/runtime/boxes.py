"""Non-maximum suppression."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgecnn.core.arrays import Array
from edgecnn.core.errors import UsageError
from edgecnn.runtime import _native

_MAX_BOXES = 1 << 24


def nms(
    boxes: ArrayLike, scores: ArrayLike, iou: float, classes: ArrayLike | None = None
) -> NDArray[np.int64]:
    """The indices of the boxes (x1, y1, x2, y2) that greedy NMS keeps, best first.

    A kept box suppresses those of its class whose IoU with it is above `iou`. Among equal scores
    the lower index wins, and a NaN score is dropped. Values are taken as float32, and the result
    is then that of torchvision's `nms`, run on each class.
    """
    kept = _native.nms(boxes, scores, iou, classes)
    return _convert_and_run(boxes, scores, iou, classes) if kept is None else kept


def check_iou(iou: float) -> None:
    if not 0 <= iou <= 1:
        raise UsageError(f"The IoU threshold must be from 0 to 1, such as 0.5, not {iou}.")


def _convert_and_run(
    boxes: ArrayLike, scores: ArrayLike, iou: float, classes: ArrayLike | None
) -> Array:
    check_iou(iou)
    corners, ranks = _floats(boxes, "boxes"), _floats(scores, "scores")
    if corners.shape == (0,):
        corners = corners.reshape(0, 4)
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise UsageError(f"boxes must be [N, 4], as x1, y1, x2, y2, not {list(corners.shape)}.")
    if len(corners) > _MAX_BOXES:
        raise UsageError(f"nms takes up to {_MAX_BOXES:,} boxes. Drop the lowest scores first.")
    labels = None if classes is None else np.asarray(classes)
    for name, values in (("scores", ranks), ("classes", labels)):
        if values is not None and values.shape != (len(corners),):
            raise UsageError(
                f"{name} must be [{len(corners)}], one for each box, not {list(values.shape)}."
            )
    kept = _native.nms(corners, ranks, iou, None if labels is None else _class_numbers(labels))
    assert kept is not None
    return kept


def _floats(values: ArrayLike, name: str) -> Array:
    try:
        with np.errstate(over="ignore"):
            return np.require(np.asarray(values), np.float32, ("C", "A"))
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must be an array of numbers: {error}") from error


def _class_numbers(labels: Array) -> Array:
    """int32 values that are equal where `labels` are, whatever their type."""
    if labels.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            narrowed = labels.astype(np.int32)
        if np.array_equal(narrowed, labels):
            return narrowed
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)
