"""Moving labels onto their images as displayed, where they were drawn at another size or before
EXIF rotation. What the labelling tool did is decided once, from all the samples."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from edgecnn.core.arrays import Array, Box
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.images import Orientation, stored_shape
from edgecnn.core.progress import track
from edgecnn.data import run_lengths
from edgecnn.data.samples import Annotation, Sample, Size

log = logging.getLogger(__name__)

_SLACK = 0.05  # of a side: a box may poke so far out of its image
_TELLING_SHARE = 0.1  # of the boxes: fewer that do not fit are slips
_TELLING_COUNT = 20


@dataclass(frozen=True)
class _Picture:
    """`stored` is its size before EXIF rotation, and `stated` the size that its labels name."""

    sample: Sample
    stored: Size
    orientation: Orientation
    stated: Size | None

    @property
    def shown(self) -> Size:
        return self.orientation.size(self.stored)

    @property
    def boxes(self) -> list[Sequence[float]]:
        return [item.box for item in self.sample.objects or ()]


def aligned(samples: Sequence[Sample]) -> list[Sample]:
    """Raises an error where the labels could lie in more than one place."""
    if not any(sample.labelled_size for sample in samples):
        return list(samples)
    looked = map(_picture, track(samples, "Checking the images' sizes", len(samples)))
    pictures = _without_false_sizes(list(filter(None, looked)))
    _check_inside(pictures)
    _check_runs([x for x in pictures if x.orientation != Orientation() or x.stated != x.shown])
    moved = {
        id(picture.sample): _moved(picture, unturned)
        for picture, unturned in zip(pictures, _before_rotation(pictures), strict=True)
    }
    return [moved.get(id(sample), sample) for sample in samples]


def _picture(sample: Sample) -> _Picture | None:
    if not sample.labelled_size or not (sample.objects or sample.mask):
        return None
    stated, shape = sample.labelled_size(), stored_shape(Path(sample.name))
    return _Picture(sample, *shape, stated) if shape else None


def _alike(one: Size, other: Size) -> bool:
    """Whether they have the same proportions, but for a pixel's rounding."""
    return abs(one[0] * other[1] - one[1] * other[0]) <= max(*one, *other)


def _outside(pictures: Sequence[_Picture], size: Callable[[_Picture], Size]) -> int:
    """How many boxes do not fit."""
    return sum(
        box[2] > size(each)[0] * (1 + _SLACK) or box[3] > size(each)[1] * (1 + _SLACK)
        for each in pictures
        for box in each.boxes
    )


def _refutes(pictures: Sequence[_Picture], misfits: int, otherwise: int) -> bool:
    """Whether so many boxes that do not fit rule a reading out, in favour of another."""
    return misfits > max(4 * otherwise, _TELLING_SHARE * sum(len(x.boxes) for x in pictures))


def _without_false_sizes(pictures: Sequence[_Picture]) -> list[_Picture]:
    """Some converters swap the width and the height, or write one size for every image."""
    doubted = [x for x in pictures if x.stated and (x.stated != x.shown or x.stored != x.shown)]
    own = min(_outside(doubted, lambda x: x.shown), _outside(doubted, lambda x: x.stored))
    if _refutes(doubted, _outside(doubted, lambda x: x.stated or x.shown), own):
        log.info("The boxes fit their images, and not the sizes that the labels state.")
        false = set(map(id, doubted))
        return [replace(x, stated=None) if id(x) in false else x for x in pictures]
    shrunk = [x for x in doubted if x.stated and max(x.shown) < 0.75 * max(x.stated)]
    if sum(len(x.boxes) for x in shrunk) >= _TELLING_COUNT and not (
        _outside(shrunk, lambda x: x.shown) and _outside(shrunk, lambda x: x.stored)
    ):
        raise EdgeCNNError(
            f"{_difference(shrunk[0])} Yet every box fits the smaller images, so it may have been "
            "resized with them. If so, correct the sizes in the labels. If not, give the images "
            "that were labelled."
        )
    return list(pictures)


def _check_inside(pictures: Sequence[_Picture]) -> None:
    """Labels for larger images, which do not say so."""
    lost = [x for x in pictures for box in x.boxes if max(box[:2]) >= max(x.stated or x.stored)]
    if _refutes(pictures, len(lost), 0):
        raise EdgeCNNError(
            f"{len(lost)} of the boxes lie wholly outside their images, as in "
            f"'{lost[0].sample.name}'. If the images were resized after labelling, give the "
            "originals, or state their width and height in the labels."
        )


def _check_runs(pictures: Sequence[_Picture]) -> None:
    """Run-length masks move with their boxes, so the two must have been drawn on one picture."""
    fits = [
        (each.sample.name, _spans(item.outline, item.box, each.stated))
        for each in pictures
        for item in each.sample.objects or ()
        if each.stated and isinstance(item.outline, dict)
    ]
    if 2 * len(apart := [name for name, fit in fits if not fit]) > len(fits):
        raise EdgeCNNError(
            f"'{apart[0]}' was turned or resized, and its run-length masks do not match their "
            "boxes, so it is unclear where they belong. Export the labels again, for the images "
            "as they are displayed."
        )


def _spans(runs: dict[str, Any], box: Box, drawn: Size) -> bool:
    """Whether the mask's extent and the box share a quarter of the rectangle around both."""
    x, y, width, height = np.multiply(run_lengths.extent(runs), drawn[0] / runs["size"][1])
    both = np.array([(x, y, x + width, y + height), box])
    shared = (both[:, 2:].min(0) - both[:, :2].max(0)).clip(0)
    return bool(4 * shared.prod() >= (both[:, 2:].max(0) - both[:, :2].min(0)).prod())


def _before_rotation(pictures: Sequence[_Picture]) -> list[bool]:
    """For each, whether it was labelled as it is stored. Only a quarter turn shows that in the
    sizes, so those images decide for the ones that are square, mirrored or upside down."""
    known: dict[int, bool] = {}
    for each in pictures:
        if each.stated and _alike(each.stated, each.stored) != _alike(each.stated, each.shown):
            known[id(each)] = _alike(each.stated, each.stored)
    sizeless = [x for x in pictures if not x.stated and x.stored != x.shown]
    shown, stored = _outside(sizeless, lambda x: x.shown), _outside(sizeless, lambda x: x.stored)
    if _refutes(sizeless, max(shown, stored), min(shown, stored)):
        known |= dict.fromkeys(map(id, sizeless), stored < shown)
    conventions = set(known.values())
    unknown = [x for x in pictures if x.orientation != Orientation() and id(x) not in known]
    if len(conventions) > 1 and unknown:
        raise EdgeCNNError(
            f"Some images were labelled before their EXIF rotation and some after, and nothing "
            f"shows which holds for '{unknown[0].sample.name}'. Save it without the EXIF "
            "orientation, the way up that it was labelled."
        )
    return [known.get(id(each), conventions == {True}) for each in pictures]


def _difference(picture: _Picture) -> str:
    assert picture.stated
    return (
        f"'{picture.sample.name}' is {picture.shown[0]}×{picture.shown[1]}, but its "
        f"{'mask is' if picture.sample.mask else 'labels are for'} "
        f"{picture.stated[0]:g}×{picture.stated[1]:g}."
    )


def _moved(picture: _Picture, unturned: bool) -> Sample:
    sample, shown = picture.sample, picture.shown
    turn, own = (picture.orientation, picture.stored) if unturned else (Orientation(), shown)
    drawn = picture.stated or own
    if not _alike(drawn, own):
        raise EdgeCNNError(
            f"{_difference(picture)} That does not show whether it was cropped, padded, stretched "
            "or turned since. Give the image that was labelled, or correct the labels and their "
            "size."
        )
    return replace(
        sample,
        labelled_size=None,
        objects=sample.objects and tuple(_object(x, picture, drawn, turn) for x in sample.objects),
        mask=sample.mask and partial(_mask, sample.mask, turn, shown),
    )


def _mask(read: Callable[[], Array], turn: Orientation, size: Size) -> Array:
    mask = turn.pixels(read())
    if mask.shape == size[::-1]:
        return mask
    return np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))


def _object(item: Annotation, picture: _Picture, drawn: Size, turn: Orientation) -> Annotation:
    if isinstance(item.outline, dict):
        item = replace(item, outline=_runs(item.outline, picture, drawn, turn))
    if turn == Orientation() and drawn == picture.shown:
        return item
    return item.moved(lambda points: turn.points(points / drawn) * picture.shown)


def _runs(
    runs: dict[str, Any], picture: _Picture, drawn: Size, turn: Orientation
) -> dict[str, Any]:
    """A run-length mask has a size of its own."""
    size = (runs["size"][1], runs["size"][0])
    if turn == Orientation() and size == picture.shown:
        return runs
    if not _alike(size, drawn):
        raise EdgeCNNError(
            f"'{picture.sample.name}' was labelled at {drawn[0]:g}×{drawn[1]:g}, but has a "
            f"run-length mask of {size[0]}×{size[1]}. A mask's `size` is [height, width]."
        )
    return run_lengths.encode(_mask(partial(run_lengths.decode, runs), turn, picture.shown))
