"""More images from a few: each shifted and perhaps mirrored. The float model labels them."""

from collections.abc import Sequence

import numpy as np

from edgecnn.board.spec import is_picture
from edgecnn.calibration.images import Images
from edgecnn.core.arrays import Feed

_FURTHEST = 0.25  # of a side


def variants(images: Sequence[Feed], count: int) -> Images:
    """The images themselves, and then a variant of each in turn."""
    size = len(images)
    return Images(range(count), lambda n: images[n] if n < size else _varied(images[n % size], n))


def _varied(image: Feed, seed: int) -> Feed:
    """By whole pixels: resampling would blur them, and the first layers would adapt to that."""
    if isinstance(image, tuple) or not is_picture(image.shape):
        return image  # nothing tells which changes would leave such a sample a likely one
    random = np.random.default_rng(seed)
    for axis in (2, 3):
        size = image.shape[axis]
        reach = int(size * _FURTHEST)
        indices = np.pad(np.arange(size), reach, "reflect")[random.integers(2 * reach + 1) :][:size]
        image = image.take(indices[::-1] if axis == 3 and random.integers(2) else indices, axis)
    return image
