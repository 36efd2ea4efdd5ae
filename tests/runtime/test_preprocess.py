from dataclasses import replace
from importlib.util import find_spec

import needs
import numpy as np
import pytest
import timm.data
import torch
from PIL import Image

from edgecnn.board.spec import INTERPOLATIONS, RESIZES, Preprocessing, Tensor
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.images import read_image
from edgecnn.runtime.preprocess import Preprocessor, preprocess

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)


def levels(pixels, height, width, **options):
    spec = Preprocessing(height, width, scale=1, **options)
    return preprocess(pixels, spec)[0].transpose(1, 2, 0)


def sizes(count):
    drawn = np.random.default_rng(0).integers(1, 150, (count, 4)).tolist()
    return [*drawn, (720, 1280, 224, 224), (1, 1, 9, 9), (9, 9, 1, 1), (30, 3000, 30, 2)]


def pillow_resize(image, size, interpolation):
    """The width first, as when the weights were trained. Newer Pillows may swap the two passes."""
    kind = Image.Resampling[interpolation.upper()]
    return image.resize((size[0], image.height), kind).resize(size, kind)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_equals_pillow(interpolation):
    for height, width, rows, columns in sizes(150):
        pixels = noise(height, width)
        expected = pillow_resize(Image.fromarray(pixels), (columns, rows), interpolation)
        assert np.array_equal(levels(pixels, rows, columns, interpolation=interpolation), expected)


def test_equals_opencv():
    if not find_spec("cv2"):
        needs.unavailable("opencv-python-headless is not installed")
    import cv2

    for height, width, rows, columns in [*sizes(150), (720, 1280, 360, 640)]:
        pixels = noise(height, width)
        ours = levels(pixels, rows, columns, interpolation="opencv-linear")
        assert np.array_equal(ours, cv2.resize(pixels, (columns, rows)))


@pytest.mark.parametrize(
    ("name", "corners", "error"), [("opencv-linear", 0, 1), ("darknet", 1, 0.01)]
)
def test_plain_linear_filters_match_torch(name, corners, error):
    for height, width, rows, columns in sizes(50):
        if corners and 1 in (rows, columns):
            continue  # no two corners to align: darknet takes the last pixel, and torch the first
        pixels = noise(height, width)
        expected = torch.nn.functional.interpolate(
            torch.from_numpy(pixels).permute(2, 0, 1)[None].float(),
            (rows, columns),
            mode="bilinear",
            align_corners=bool(corners),
        )
        ours = levels(pixels, rows, columns, interpolation=name)
        np.testing.assert_allclose(ours, expected[0].permute(1, 2, 0), atol=error * (1 + corners))


@pytest.mark.parametrize("size", [(224, 224), (96, 160)])
@pytest.mark.parametrize("fraction", [0.875, 0.95, 1.0])
def test_crop_equals_timm(size, fraction):
    theirs = timm.data.create_transform((3, *size), interpolation="bicubic", crop_pct=fraction)
    spec = Preprocessing(*size, 3, "crop", fraction, "bicubic", mean=MEAN, std=STD)
    for height, width in [(375, 500), (500, 333), (100, 300), (256, 256), (301, 299), (40, 57)]:
        pixels = noise(height, width)
        expected = theirs(Image.fromarray(pixels)).numpy()
        np.testing.assert_allclose(preprocess(pixels, spec)[0], expected, atol=1e-6)


@pytest.mark.slow
def test_photos_get_timms_tensor():
    """With the same tensor for every photo, no model's top-1 can move."""
    theirs = timm.data.create_transform(224, interpolation="bicubic", crop_pct=0.95)
    spec = Preprocessing(224, 224, 3, "crop", 0.95, "bicubic", mean=MEAN, std=STD)
    files = sorted((needs.data("photos") / "test").glob("*.jpg"))
    assert files
    for pixels in map(read_image, files):
        expected = theirs(Image.fromarray(pixels)).numpy()
        assert np.abs(preprocess(pixels, spec)[0] - expected).max() < 1e-6


def test_letterbox_keeps_coloured_borders_and_pads_evenly():
    pixels = np.zeros((100, 300, 3), np.uint8)
    pixels[:, :30, 0] = pixels[:, -30:, 2] = 255
    result = levels(pixels, 63, 60, resize="letterbox", interpolation="opencv-linear")
    assert (result[:21] == 114).all() and (result[41:] == 114).all()
    assert np.array_equal(result[21:41], pixels[::5, ::5])


@pytest.mark.parametrize(("bgr", "expected"), [(False, [127, -1, -1]), (True, [-0.5, -1, 41.5])])
def test_mean_and_std_are_in_the_models_order(bgr, expected):
    spec = Preprocessing(4, 4, bgr=bgr, scale=1, mean=(1, 4, 6), std=(2, 4, 6))
    red = np.full((7, 9, 3), (255, 0, 0), np.uint8)
    assert (preprocess(red, spec) == np.reshape(expected, (1, 3, 1, 1))).all()


def test_grey_and_colour_convert_as_in_pillow():
    pixels = noise(40, 50)
    grey = Image.fromarray(pixels).convert("L")
    expected = np.asarray(pillow_resize(grey, (28, 20), "bilinear"))[..., None]
    assert np.array_equal(levels(pixels, 20, 28, channels=1, mean=(0,), std=(1,)), expected)
    assert np.array_equal(levels(np.asarray(grey), 20, 28), expected.repeat(3, 2))


@pytest.mark.parametrize(
    "view",
    [
        np.s_[5:30, 7:41],
        np.s_[..., ::-1],
        np.s_[::-1],
        np.s_[::2, ::3],
        np.s_[..., 1],
        np.s_[:1, :1],
    ],
)
def test_a_view_equals_its_copy(view):
    pixels, spec = noise(40, 50)[view], Preprocessing(16, 24)
    assert np.array_equal(preprocess(pixels, spec), preprocess(pixels.copy(), spec))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("resize", RESIZES)
def test_the_stored_tensor_is_the_float_one_encoded(resize, interpolation):
    spec = Preprocessing(33, 47, 3, resize, 0.875, interpolation, mean=MEAN, std=STD)
    halves = replace(spec, scale=1, mean=(0, 1, 2), std=(1, 1, 1))  # every other level is a tie
    grey = replace(spec, channels=1, mean=(0.5,), std=(0.5,))
    for each, scale, zero_point in [(spec, 0.0186, -14), (halves, 2, -128), (grey, 0.003, 5)]:
        for channels_last in (False, True):
            floating = Tensor("", each.shape, channels_last=channels_last)
            for tensor in (
                floating,
                Tensor("", each.shape, "int8", channels_last, scale, zero_point),
            ):
                for pixels in (noise(100, 300), noise(31, 20)):
                    stored = Preprocessor(each, tensor)(pixels)
                    assert stored.dtype == tensor.dtype
                    assert np.array_equal(stored, tensor.encode(preprocess(pixels, each)))


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (np.zeros((1, 70000, 3), np.uint8), "70000×1 pixels.*65535"),
        (np.zeros((0, 4, 3), np.uint8), "4×0 pixels"),
        (np.zeros((4, 4, 3), np.float32), "uint8"),
        (np.zeros((4, 4, 2), np.uint8), r"not \[4, 4, 2\]"),
    ],
)
def test_bad_pixels_are_named(pixels, message):
    with pytest.raises(EdgeCNNError, match=message):
        preprocess(pixels, Preprocessing(8, 8))
