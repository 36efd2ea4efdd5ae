"""An image with its labels, and the parts of a data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgecnn.core.arrays import Array, Box, Outline
from edgecnn.core.images import read_image

Size = tuple[int, int]  # width and height


@dataclass(frozen=True)
class Annotation:
    """`box` is x1, y1, x2, y2: the object's edges, so that its width is x2 - x1.

    They are in pixels, or with `relative` in fractions of the image. So are the `outline` and the
    `keypoints`, each of which is x, y and a visibility that is 0 if nobody placed it.
    """

    label: str
    box: Box
    difficult: bool = False
    relative: bool = False
    crowd: bool = False
    area: float | None = None
    outline: Outline | None = None
    keypoints: tuple[tuple[float, float, float], ...] = ()

    def in_pixels(self, width: int, height: int) -> Box:
        return self.placed(width, height).box

    def placed(self, width: int, height: int) -> "Annotation":
        """In the pixels of an image of that size."""
        if not self.relative:
            return self
        return replace(self.moved(lambda points: points * (width, height)), relative=False)

    def moved(self, move: Callable[[Array], Array]) -> "Annotation":
        """`move` scales, mirrors or turns rows of x and y. A run-length mask stays as it is."""

        def flat(numbers: Sequence[float]) -> list[float]:
            return list(move(np.reshape(numbers, (-1, 2))).ravel().tolist())

        x1, y1, x2, y2 = flat(self.box)
        left, top, right, bottom = flat((0, 0, 1, 1))
        outline = self.outline
        return replace(
            self,
            box=(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)),
            area=self.area and self.area * abs((right - left) * (bottom - top)),
            outline=outline if isinstance(outline, dict) else outline and list(map(flat, outline)),
            keypoints=tuple(
                (x, y, point[2]) for point in self.keypoints for x, y in [flat(point[:2])]
            ),
        )


@dataclass(frozen=True)
class Sample:
    """A classifier's sample has `label`, a detector's `objects`, and a segmentation's `mask`.

    A label is a class's name or index, as the data set spells it. `classes` are the data set's
    names, where it numbers them itself. Labels in pixels have a `labelled_size` until they are
    aligned with the image. It gives the size that they state, if any.
    """

    name: str
    pixels: Callable[[], Array]
    label: str | None = None
    objects: tuple[Annotation, ...] | None = None
    classes: tuple[str, ...] = ()
    mask: Callable[[], Array] | None = None
    labelled_size: Callable[[], Size | None] | None = None

    @property
    def labels(self) -> list[str]:
        if self.label is not None:
            return [self.label]
        return [annotation.label for annotation in self.objects or ()]


# A data set's parts by name, each read when it is called. A set with no parts has the one name "".
Splits = dict[str, Callable[[], list[Sample]]]


def stated_size(width: Any, height: Any) -> Size | None:
    """Tools that do not know it write 0, -1 or nothing."""
    try:
        size = round(float(width)), round(float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 1 else None


def file_sample(file: Path, label: str | None = None) -> Sample:
    return Sample(str(file), partial(read_image, file), label)
