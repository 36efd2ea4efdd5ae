"""The types of arrays, shapes and boxes."""

from typing import TYPE_CHECKING, Any, Tuple

import numpy as np

if TYPE_CHECKING:
    Array = np.ndarray[Any, np.dtype[Any]]
else:  # the numpy of JetPack 5 has no generic types
    Array = np.ndarray

Shape = Tuple[int, ...]
Box = Tuple[float, float, float, float]  # x1, y1, x2, y2
