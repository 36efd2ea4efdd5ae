"""More images from a few: each shifted and perhaps mirrored. The float model labels them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np

from edgecnn.core.arrays import Array

_FURTHEST = 0.25  # of a side


@dataclass(frozen=True)
class Variants(Sequence[Array]):
    """The images themselves, and then a variant of each in turn. Each is made when asked for."""

    images: Sequence[Array]
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> "Variants": ...
    def __getitem__(self, index: int | slice) -> "Array | Variants":
        if isinstance(index, slice):
            return replace(self, numbers=self.numbers[index])
        number = self.numbers[index]
        image = self.images[number % len(self.images)]
        return image if number < len(self.images) else _varied(image, number)


def _varied(image: Array, seed: int) -> Array:
    """By whole pixels: resampling would blur them, and the first layers would adapt to that."""
    random = np.random.default_rng(seed)
    for axis in (2, 3):
        size = image.shape[axis]
        reach = int(size * _FURTHEST)
        indices = np.pad(np.arange(size), reach, "reflect")[random.integers(2 * reach + 1) :][:size]
        image = image.take(indices[::-1] if axis == 3 and random.integers(2) else indices, axis)
    return image
