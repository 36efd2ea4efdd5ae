"""Pictures as people save them give the pixels of a clean one."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.images import read_image

pytestmark = pytest.mark.filterwarnings("error")
PIXELS = np.arange(0, 240, 10, dtype=np.uint8).reshape(2, 4, 3)


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("orientation", range(9))
def test_every_orientation_is_turned_once(tmp_path, suffix, orientation):
    stored, path = Image.fromarray(PIXELS), tmp_path / f"a.{suffix}"
    stored.save(path, exif=exif(orientation))
    stored.info["exif"] = exif(orientation).tobytes()
    expected = ImageOps.exif_transpose(stored)
    assert np.array_equal(read_image(path), expected)
    with Image.open(path) as opened:
        assert np.array_equal(read_image(opened), expected)
        assert np.array_equal(read_image(opened), expected)


def test_a_tag_of_the_wrong_type_does_not_stop_the_turn(tmp_path):
    turned = struct.pack("<HHII", 0x0112, 3, 1, 6)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    tags = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + resolution_as_text + bytes(4)
    Image.new("RGB", (100, 40)).save(tmp_path / "a.jpg", exif=tags)
    assert read_image(tmp_path / "a.jpg").shape == (100, 40, 3)


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "RGBA"), ("a.png", "P"), ("a.JPG", "CMYK"), ("a.bmp", "RGB")]
)
def test_colour_modes(tmp_path, name, mode):
    translucent = Image.new("RGBA", (8, 8), (200, 100, 50, 128))
    (translucent.quantize() if mode == "P" else translucent.convert(mode)).save(tmp_path / name)
    np.testing.assert_allclose(
        read_image(tmp_path / name), np.full((8, 8, 3), (200, 100, 50)), atol=1
    )


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bits_are_kept(tmp_path, suffix):
    grey = PIXELS[..., 0]
    Image.fromarray(grey * np.uint16(257)).save(tmp_path / f"a.{suffix}")
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}"), grey * np.uint16(257))


def test_a_cut_off_file_is_named_even_if_it_is_already_open(tmp_path):
    (tmp_path / "cut.ppm").write_bytes(b"P6 4 4 255 123")
    with Image.open(tmp_path / "cut.ppm") as opened, pytest.raises(EdgeCNNError, match=r"cut\.ppm"):
        read_image(opened)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 8, 8), np.float32), r"call infer\(\)"),
        (PIXELS.tolist(), "not list"),
        (b"\xff\xd8", "not bytes"),
    ],
)
def test_what_is_no_picture_is_refused(image, message):
    with pytest.raises(EdgeCNNError, match=message):
        read_image(image)
