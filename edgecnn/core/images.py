"""Any picture that a user hands over, to upright pixels."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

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
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


class Orientation(NamedTuple):
    """How a stored picture is shown: whether rows become columns, then each axis's direction."""

    across: bool = False
    down: int = 1
    right: int = 1

    @staticmethod
    def of(image: Image.Image) -> "Orientation":
        """Pillow's exif_transpose also rewrites the other tags, and fails on odd ones."""
        return _BY_EXIF.get(image.getexif().get(ExifTags.Base.Orientation), Orientation())

    def size(self, stored: tuple[int, int]) -> tuple[int, int]:
        return (stored[1], stored[0]) if self.across else stored

    def pixels(self, stored: Array) -> Array:
        swapped = stored.swapaxes(0, 1) if self.across else stored
        return np.ascontiguousarray(swapped[:: self.down, :: self.right])

    def points(self, stored: Array) -> Array:
        """Rows of x and y, in fractions of the picture."""
        swapped = stored[:, ::-1] if self.across else stored
        return np.where((self.right < 0, self.down < 0), 1 - swapped, swapped)


_BY_EXIF: dict[object, Orientation] = {
    2: Orientation(right=-1),
    3: Orientation(down=-1, right=-1),
    4: Orientation(down=-1),
    5: Orientation(across=True),
    6: Orientation(across=True, right=-1),
    7: Orientation(across=True, down=-1, right=-1),
    8: Orientation(across=True, down=-1),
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
        image.filename = ""  # Pillow would map the file, and a turned TIFF at the wrong width.
        large = image.width * image.height > (Image.MAX_IMAGE_PIXELS or _MOST_PIXELS)
        with _our_limit() if large else nullcontext():  # a TIFF is checked again here
            image.load()
        yield image


def stored_shape(file: Path) -> tuple[tuple[int, int], Orientation] | None:
    """Its width and height before EXIF rotation, and that rotation. None if it cannot be read."""
    try:
        with _our_limit():
            image = Image.open(file)
        with image:
            _check_size(image)
            turn = Orientation.of(image)
            return turn.size(image.size) if image.format == "TIFF" else image.size, turn
    except UNREADABLE:
        return None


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
    except UNREADABLE as error:
        raise EdgeCNNError(
            f"Cannot read the image '{name}' ({error}). Save it again as JPEG or PNG, or remove it."
        ) from error


def _pixels(image: Image.Image) -> Array:
    _check_size(image)
    image.load()  # first, since this is where Pillow turns a TIFF by itself
    return Orientation.of(image).pixels(_values(image))


def _values(image: Image.Image) -> Array:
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
