"""An image with its labels, and the parts of a data set."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgecnn.core.arrays import Array, Box
from edgecnn.core.images import read_image


@dataclass(frozen=True)
class Annotation:
    """`box` is x1, y1, x2, y2: the object's edges, so that its width is x2 - x1.

    They are in pixels, or with `relative` in fractions of the image.
    """

    label: str
    box: Box
    difficult: bool = False
    relative: bool = False

    def in_pixels(self, width: int, height: int) -> Box:
        x1, y1, x2, y2 = self.box
        return (x1 * width, y1 * height, x2 * width, y2 * height) if self.relative else self.box


@dataclass(frozen=True)
class Sample:
    """A classifier's sample has `label`, and a detector's has `objects`.

    A label is a class's name or index, as the data set spells it. `classes` are the data set's
    names, where it numbers them itself.
    """

    name: str
    pixels: Callable[[], Array]
    label: str | None = None
    objects: tuple[Annotation, ...] | None = None
    classes: tuple[str, ...] = ()

    @property
    def labels(self) -> list[str]:
        if self.label is not None:
            return [self.label]
        return [annotation.label for annotation in self.objects or ()]


# A data set's parts by name, each read when it is called. A set with no parts has the one name "".
Splits = dict[str, Callable[[], list[Sample]]]
TRAINING_NAMES = ("train", "training", "trainval", "calibration")
HELD_OUT_NAMES = ("test", "testing", "val", "valid", "validation")


def is_split_name(name: str) -> bool:
    """Such as `train`, `Test` or `val2017`."""
    return name.lower().rstrip("0123456789") in (*TRAINING_NAMES, *HELD_OUT_NAMES)


def file_sample(file: Path, label: str | None = None) -> Sample:
    return Sample(str(file), partial(read_image, file), label)
