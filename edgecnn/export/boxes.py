"""The form of a detector's boxes, by measurement: a head's shape fits many that it would misread.

In a convolutional detector, a box answers to the part of the picture that it lies in. So changing
one half of a picture shows which of its four values runs across, which down, and whether any does.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgecnn.board.head import HeadSpec
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, UsageError, option
from edgecnn.runtime.answers import Outputs
from edgecnn.runtime.heads import head_of

_LEAST_REACH, _LEAST_SIZE = 0.25, 0.02  # of the input: the furthest centres, and the largest boxes
_LARGEST_FRACTION = 1.5
_FOLLOWS, _FEWEST_BOXES = 0.5, 16  # a correlation, and how many it takes to trust it
_SOUND = 0.5  # the share of boxes with a positive size. Those that hold nothing need not have one.


class SenselessBoxes(EdgeCNNError):
    """The values that a head would read as boxes are none."""


def with_box_form(
    spec: HeadSpec,
    run: Callable[[Array], Outputs],
    pictures: tuple[Array, Array],
    order: str | None,
    from_tensorflow: bool,
) -> HeadSpec:
    """With the traits `corners`, `relative` and `y_first`, where they hold. `pictures` are two
    inputs, and `order` is the user's word on whether x or y comes first."""
    boxes, across, down = _located(spec, run, *pictures)
    measured = _order(boxes[:, :2], across, down)
    if not (order := order or measured) and from_tensorflow:
        raise UsageError(
            "This model comes from TensorFlow, whose boxes usually have y before x, and its "
            f"outputs do not show the order. Add {option('box_order', 'yx')} for y1, x1, y2, x2, "
            f"or {option('box_order', 'xy')}."
        )
    traits = dict.fromkeys(spec.traits)
    if order == "yx":
        traits["y_first"], boxes = None, boxes[:, [1, 0, 3, 2]]
    ordered = (boxes[:, 2:] >= boxes[:, :2]).all(1).mean()
    if measured and ordered > 0.99 and _order(boxes[:, 2:], across, down) == "xy":
        traits["corners"] = None
    if measured and np.quantile(np.abs(boxes), 0.95) <= _LARGEST_FRACTION:
        traits["relative"] = None
    size = np.array(pictures[0].shape[:1:-1])
    fault = _fault(boxes if "relative" in traits else boxes / np.tile(size, 2), "corners" in traits)
    if not fault and spec.keypoints and traits.keys() & {"y_first", "relative"}:
        fault = "their keypoints would not be x and y in pixels"
    if fault:
        raise SenselessBoxes(
            f"The outputs have the shape for {option('head', spec.kind)}, but its boxes make no "
            f"sense: {fault}. They may be offsets from a grid or from anchors, as in YOLOX. Add "
            f"that decoding to the model, or use {option('head', 'raw')} and decode them yourself."
        )
    return replace(spec, traits=tuple(traits))


def _fault(boxes: Array, corners: bool) -> str | None:
    """`boxes` are in fractions of the input."""
    first, last = np.hsplit(boxes, 2)
    centres, sizes = ((first + last) / 2, last - first) if corners else (first, last)
    if (np.quantile(centres, 0.99, 0) < _LEAST_REACH).all():
        return "they all lie in the input's top left corner"
    if (sizes >= 0).all(1).mean() < _SOUND:
        return "most have a negative width or height"
    if np.quantile(sizes, 0.99) < _LEAST_SIZE:
        return "they are all specks"
    if (np.abs(centres - 0.5) <= 0.5 + sizes / 2).all(1).mean() < _SOUND:
        return "most lie outside the input"
    return None


def _located(
    spec: HeadSpec, run: Callable[[Array], Outputs], picture: Array, other: Array
) -> tuple[Array, Array, Array]:
    """The boxes `[N, 4]`, and for each how far it leans to the right and to the bottom, from -1
    to 1, by the half that moves its values more."""
    boxes, before = _items(spec, run(picture))

    def lean(axis: int) -> Array:
        size = picture.shape[axis]
        later = (np.arange(size) >= size // 2).reshape(-1, *[1] * (3 - axis))
        mixed = np.where(later, picture, other), np.where(later, other, picture)
        first, second = (np.abs(_items(spec, run(x))[1] - before).sum(1) for x in mixed)
        return np.asarray((second - first) / (second + first + 1e-30))

    return boxes, lean(3), lean(2)


def _items(spec: HeadSpec, outputs: Outputs) -> tuple[Array, Array]:
    """A row for each item: its box, and all of its values."""
    tables, boxes = [], []
    for index, y in enumerate(outputs[: head_of(spec).reads]):
        if y.ndim == 3 and (parts := head_of(spec, index).parts(y.shape)):
            axis, labels, scores = parts
            tables.append(np.moveaxis(y, axis, -1).reshape(-1, len(labels)).astype(np.float64))
            if len(labels) >= 4 and not (labels[:4].any() or scores[:4].any()):
                boxes.append(tables[-1][:, :4])
    return np.nan_to_num(boxes[0]), np.nan_to_num(np.hstack(tables))


def _order(pairs: Array, across: Array, down: Array) -> str | None:
    """In which the two values of each pair follow the places that the items answer to."""

    def follows(values: Array, lean: Array) -> bool:
        values, lean = values - values.mean(), lean - lean.mean()
        return bool(values @ lean > _FOLLOWS * np.linalg.norm(values) * np.linalg.norm(lean))

    if len(pairs) < _FEWEST_BOXES:
        return None
    orders = {"xy": pairs.T, "yx": pairs.T[::-1]}
    found = [name for name, (x, y) in orders.items() if follows(x, across) and follows(y, down)]
    return found[0] if len(found) == 1 else None
