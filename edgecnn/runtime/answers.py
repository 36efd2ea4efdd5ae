"""What a model says of an image, and how much of it is asked for."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from edgecnn.core.arrays import Array
from edgecnn.core.errors import UsageError
from edgecnn.runtime.boxes import check_iou

DEFAULT_SCORE = 0.25
DEFAULT_IOU = 0.5


Labels = Sequence[str] | None
Outputs = Sequence[Array]  # of one image
Size = tuple[int, int]  # an image's own width and height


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


@dataclass(frozen=True)
class Instance(Detection):
    """`mask` is true at the object's pixels. It has the image's height and width."""

    mask: Array = field(compare=False, repr=False)


@dataclass(frozen=True)
class Pose(Detection):
    """Each of `keypoints` is x and y in the image's pixels, and a score for its being visible."""

    keypoints: tuple[tuple[float, float, float], ...]


@dataclass(frozen=True)
class Segment:
    """One class's pixels. `mask` has the image's height and width, and `share` of it is true."""

    index: int
    label: str
    share: float
    mask: Array = field(compare=False, repr=False)


@dataclass(frozen=True)
class Limits:
    """The `top` answers at most, none under `score`, and no two boxes that overlap above `iou`."""

    top: int | None = None
    score: float = DEFAULT_SCORE
    iou: float = DEFAULT_IOU

    def __post_init__(self) -> None:
        check_iou(self.iou)
        if math.isnan(self.score) or self.score > 1:
            raise UsageError(
                f"The score threshold must be at most 1, such as 0.25, not {self.score}."
            )
        if self.top is not None and self.top < 1:
            raise UsageError(f"top must be 1 or more, not {self.top}.")

    def most(self, usual: int = sys.maxsize) -> int:
        return min(self.top or usual, sys.maxsize)


def label_of(index: int, labels: Labels) -> str:
    return labels[index] if labels and index < len(labels) else str(index)
