"""An image with its labels, and the parts of a data set."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from edgecnn.core.arrays import Array, Box, Outline
from edgecnn.core.images import read_image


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
        x1, y1, x2, y2 = self.box
        polygons = (np.reshape(polygon, (-1, 2)) for polygon in self.outline or ())
        return replace(
            self,
            relative=False,
            box=(x1 * width, y1 * height, x2 * width, y2 * height),
            outline=[(points * (width, height)).ravel().tolist() for points in polygons] or None,
            keypoints=tuple((x * width, y * height, seen) for x, y, seen in self.keypoints),
        )


@dataclass(frozen=True)
class Sample:
    """A classifier's sample has `label`, a detector's `objects`, and a segmentation's `mask`.

    A label is a class's name or index, as the data set spells it. `classes` are the data set's
    names, where it numbers them itself.
    """

    name: str
    pixels: Callable[[], Array]
    label: str | None = None
    objects: tuple[Annotation, ...] | None = None
    classes: tuple[str, ...] = ()
    mask: Callable[[], Array] | None = None

    @property
    def labels(self) -> list[str]:
        if self.label is not None:
            return [self.label]
        return [annotation.label for annotation in self.objects or ()]


# A data set's parts by name, each read when it is called. A set with no parts has the one name "".
Splits = dict[str, Callable[[], list[Sample]]]


def file_sample(file: Path, label: str | None = None) -> Sample:
    return Sample(str(file), partial(read_image, file), label)
