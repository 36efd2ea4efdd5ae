"""The types of arrays, shapes and boxes."""

from typing import TYPE_CHECKING, Any, Dict, Iterable, Sequence, Tuple, Union

import numpy as np

if TYPE_CHECKING:
    Array = np.ndarray[Any, np.dtype[Any]]
else:  # the numpy of JetPack 5 has no generic types
    Array = np.ndarray

Feed = Union[Array, Tuple[Array, ...]]  # what a model is run on: one array for each input
Shape = Tuple[int, ...]
Outline = Union[Sequence[Sequence[float]], Dict[str, Any]]  # COCO's polygons, or its run lengths
Box = Tuple[float, float, float, float]  # x1, y1, x2, y2


def arrays_of(feed: Feed) -> Tuple[Array, ...]:
    return feed if isinstance(feed, tuple) else (feed,)


def feed_of(arrays: Iterable[Array]) -> Feed:
    every = tuple(arrays)
    return every[0] if len(every) == 1 else every
