"""Any picture that a user hands over, to upright 8-bit pixels."""

import os

import numpy as np
from PIL import Image, ImageOps

from edgecnn.runtime.board.errors import EdgeCNNError
from edgecnn.runtime.board.files import existing
from edgecnn.runtime.board.spec import Array

ImageLike = str | os.PathLike[str] | Image.Image | Array


def read_image(image: ImageLike) -> Array:
    """HWC RGB or HW grey uint8 pixels, the way a viewer shows them."""
    if isinstance(image, np.ndarray):
        return _checked(image)
    if isinstance(image, Image.Image):
        return _pixels(image)
    path = existing(os.fspath(image), "image")
    try:
        with Image.open(path) as opened:
            return _pixels(opened)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise EdgeCNNError(
            f"Cannot read the image '{path}' ({error}). Save it again as JPEG or PNG, or remove it."
        ) from error


def _pixels(image: Image.Image) -> Array:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip and not scale
        return (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _checked(array: Array) -> Array:
    colour = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    if array.dtype != np.uint8 or not (colour or array.ndim == 2) or not array.size:
        raise EdgeCNNError(
            f"An image array must be uint8, [height, width, 3] in RGB order or [height, width], "
            f"not {array.dtype} {list(array.shape)}. For a preprocessed tensor, call infer()."
        )
    if array.ndim == 2:
        return array
    return array[..., 0] if array.shape[2] == 1 else array[..., :3]
