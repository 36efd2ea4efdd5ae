"""Area interpolation, and pictures of more than 8 bits, against OpenCV and Pillow."""

import cv2
import numpy as np
import pytest
from PIL import Image

from edgecnn import EdgeCNNError
from edgecnn.board.spec import INTERPOLATIONS, Preprocessing
from edgecnn.runtime.preprocess import preprocess

RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.integers(7000, 9000, (61, 83), np.uint16)


def plain(height, width, channels=1, **more):
    return Preprocessing(
        height, width, channels, scale=1, mean=(0,) * channels, std=(1,) * channels, **more
    )


@pytest.mark.parametrize("size", [(352, 352), (240, 320), (7, 9), (479, 639), (1, 1), (700, 900)])
def test_area_is_within_a_level_of_opencvs(size):
    pixels = RANDOM.integers(0, 256, (480, 640, 3), np.uint8)
    ours = preprocess(pixels, plain(*size, 3, interpolation="area"))[0].transpose(1, 2, 0)
    assert np.abs(ours - cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA)).max() <= 1


@pytest.mark.parametrize("size", [(20, 31), (61, 83), (130, 97)])
@pytest.mark.parametrize("kind", [np.uint16, np.float32])
@pytest.mark.parametrize(
    "interpolation", ["nearest", "bilinear", "bicubic", "opencv-linear", "area"]
)
def test_deep_pixels_are_resized_without_rounding(interpolation, kind, size):
    floats = COUNTS.astype(np.float32)
    if how := {"opencv-linear": cv2.INTER_LINEAR, "area": cv2.INTER_AREA}.get(interpolation):
        expected = cv2.resize(floats, size[::-1], interpolation=how)
    else:
        expected = Image.fromarray(floats).resize(
            size[::-1], Image.Resampling[interpolation.upper()]
        )
    spec = plain(*size, interpolation=interpolation, depth=8 * np.dtype(kind).itemsize)
    most = 0.9 if interpolation == "opencv-linear" else 0.02  # whose weights have 11 bits
    assert np.abs(preprocess(COUNTS.astype(kind), spec)[0, 0] - expected).max() < most


@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_a_model_of_8_bits_sees_16_in_its_own_units(interpolation, resize):
    grey, spec = (
        RANDOM.integers(40, 200, (50, 70), np.uint8),
        plain(24, 24, 3, resize=resize, interpolation=interpolation),
    )
    assert np.abs(preprocess(grey * np.uint16(257), spec) - preprocess(grey, spec)).max() < 1.2


def test_a_view_and_values_that_are_not_finite():
    floats, spec = np.float32(COUNTS), plain(61, 42, depth=32)
    floats[3, 4], floats[5, 6] = np.nan, np.inf
    expected = np.nan_to_num(floats, posinf=0)[:, ::2]
    assert np.array_equal(preprocess(floats[:, ::2], spec)[0, 0], expected)


@pytest.mark.parametrize(("depth", "kind"), [(8, np.float32), (16, np.uint8), (32, np.uint8)])
def test_pixels_in_unknown_units_are_refused(depth, kind):
    with pytest.raises(EdgeCNNError, match=f"takes pixels of .*, not {np.dtype(kind)}"):
        preprocess(np.ones((4, 4), kind), plain(4, 4, depth=depth))
