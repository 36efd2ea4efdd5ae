"""Any picture that a user hands over, to upright pixels."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from .arrays import Array
from .errors import EdgeCNNError
from .files import existing

ImageLike = str | os.PathLike[str] | Image.Image | Array

_MOST_PIXELS = 250_000_000
_LIMIT_LOCK = threading.Lock()
# Pillow knows these, but only writes them, or hands them to another program.
_UNREAD = ("BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "PALM", "PDF", "WMF")
_LIGHT = 192

# By EXIF orientation. Pillow's exif_transpose also rewrites the other tags, and fails on odd ones.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def is_image(name: str | Path) -> bool:
    """By its suffix, whether Pillow reads it."""
    kind = Image.registered_extensions().get(Path(name).suffix.lower())
    return kind is not None and kind not in _UNREAD


@contextmanager
def opened_image(file: Path) -> Iterator[Image.Image]:
    """Within our limit on its size, in place of Pillow's."""
    with _our_limit():
        image = Image.open(file)
    with image:
        _check_size(image)
        large = image.width * image.height > (Image.MAX_IMAGE_PIXELS or _MOST_PIXELS)
        with _our_limit() if large else nullcontext():  # a TIFF is checked again here
            image.load()
        yield image


@contextmanager
def _our_limit() -> Iterator[None]:
    """Pillow warns from 89 million pixels and refuses twice that, but phones take photos of 200
    million. It has only the one limit for a whole program, so that is put back at once."""
    with _LIMIT_LOCK:
        usual = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = usual and max(usual, _MOST_PIXELS)
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > _MOST_PIXELS:
        raise Image.DecompressionBombError(f"{image.width}×{image.height}")


def read_image(image: ImageLike) -> Array:
    """HWC RGB or HW grey pixels, as a viewer shows them: upright, and on a background.

    They are uint8, except that grey ones may be uint16 or float32.
    """
    if isinstance(image, np.ndarray):
        return _checked(image)
    if not isinstance(image, Image.Image | str | os.PathLike):
        raise EdgeCNNError(
            f"An image must be a path, a PIL image or a numpy array, not {type(image).__name__}."
        )
    source = image if isinstance(image, Image.Image) else existing(os.fspath(image), "image")
    name = getattr(source, "filename", source)
    try:
        if isinstance(source, Image.Image):
            return _pixels(source)
        with opened_image(source) as opened:
            return _pixels(opened)
    except Image.DecompressionBombError as error:
        raise EdgeCNNError(
            f"The image '{name}' has over {_MOST_PIXELS // 10**6} million pixels. "
            "Make it smaller, or remove it."
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise EdgeCNNError(
            f"Cannot read the image '{name}' ({error}). Save it again as JPEG or PNG, or remove it."
        ) from error


def _pixels(image: Image.Image) -> Array:
    _check_size(image)
    image.load()  # first, since this is where Pillow turns a TIFF by itself
    if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _TURNS:
        image = image.transpose(_TURNS[orientation])
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):  # Pillow opens some 16-bit files with 32 signed bits
        counts = np.asarray(image)
        return counts.astype(np.uint16 if 0 <= counts.min() <= counts.max() < 2**16 else np.float32)
    if image.has_transparency_data:
        image = _on_background(image)
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _on_background(image: Image.Image) -> Image.Image:
    """White, or black where all that shows is light. An even alpha hides nothing."""
    mode = "L" if image.mode == "L" else "RGB"
    image = image.convert("RGBA")
    colours, alpha = image.convert(mode), image.getchannel("A")
    if len(set(alpha.getextrema())) == 1:
        return colours
    light = not any(colours.convert("L").histogram(alpha)[:_LIGHT])
    return Image.composite(
        colours, Image.new(mode, image.size, "black" if light else "white"), alpha
    )


def _checked(array: Array) -> Array:
    colour = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    if array.ndim == 2 and array.size and (array.dtype.kind == "f" or array.dtype == np.uint16):
        return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
    if array.dtype != np.uint8 or not (colour or array.ndim == 2) or not array.size:
        raise EdgeCNNError(
            f"An image array must be uint8, [height, width, 3] in RGB order or [height, width], "
            f"not {array.dtype} {list(array.shape)}. For a preprocessed tensor, call infer()."
        )
    if array.ndim == 2:
        return array
    return array[..., 0] if array.shape[2] == 1 else array[..., :3]
