"""Pixels to a model's input, through the C library."""

import numpy as np

from edgecnn.board.spec import Preprocessing, Tensor
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.runtime import _native
from edgecnn.runtime.structs import input_struct

_MAX_SIDE = 65535


class Preprocessor:
    """Makes the tensor that a model file takes: `tensor.encode(preprocess(...))` in one pass."""

    def __init__(self, spec: Preprocessing, tensor: Tensor) -> None:
        self._input = input_struct(spec, tensor)
        self._shape, self._dtype = tensor.stored_shape, np.dtype(tensor.dtype)

    def __call__(self, pixels: Array) -> Array:
        if pixels.dtype != np.uint8:
            raise EdgeCNNError(f"Pixels must be uint8, not {pixels.dtype}.")
        frame = pixels[..., None] if pixels.ndim == 2 else pixels
        stored = np.empty(self._shape, self._dtype)
        try:
            if _native.preprocess(self._input, frame, stored) or _native.preprocess(
                self._input, frame.copy(), stored
            ):
                return stored
        except ValueError as error:
            raise EdgeCNNError(
                f"Cannot turn an image of {frame.shape[1]}×{frame.shape[0]} pixels into an input "
                f"of {self._input.width}×{self._input.height}. Each side must be from 1 to "
                f"{_MAX_SIDE}, and the model's mean and std must be finite, with no std of 0."
            ) from error
        raise EdgeCNNError(
            f"Pixels must be [height, width, 3] or [height, width], not {list(pixels.shape)}."
        )


def preprocess(pixels: Array, spec: Preprocessing) -> Array:
    """An HWC RGB or HW grey uint8 array to the source model's float32 `[1, C, H, W]`."""
    return Preprocessor(spec, Tensor("", spec.shape))(pixels)
