"""Labels that were drawn at another size, or before EXIF rotation, end up on their objects."""

import json

import numpy as np
import pytest
from data_sets import save_text, save_voc, voc_object
from PIL import Image, ImageOps

from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.datasets import open_data, read_calibration
from edgecnn.runtime.coco import mask_of, run_lengths

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

LAYOUTS = ("coco", "rle", "voc", "masks")


def photo(file, orientation=1):
    """A white patch with a grey corner, as it is stored and as Pillow displays it."""
    stored = np.zeros((32, 48), np.uint8)
    stored[4:12, 30:46], stored[4:6, 30:32] = 255, 128
    exif = Image.Exif()
    exif[0x0112] = orientation
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(stored).save(file, exif=exif)
    with Image.open(file) as image:
        return stored, np.asarray(ImageOps.exif_transpose(image))


def box_of(mask):
    rows, columns = np.nonzero(mask)
    return tuple(map(int, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)))


def corner_of(pixels):
    return np.reshape(box_of(pixels == 128), (2, 2)).mean(0).tolist()


def label(root, layout, seen, stated=None):
    """As somebody who had these pixels before them. `stated` overrules the sizes."""
    document = {"categories": [{"id": 1, "name": "patch"}], "images": [], "annotations": []}
    for number, pixels in enumerate(seen):
        (x1, y1, x2, y2), (width, height) = box_of(pixels), stated or pixels.shape[::-1]
        outline = run_lengths(pixels > 0) if layout == "rle" else [[x1, y1, x2, y1, x2, y2, x1, y2]]
        document["images"].append(
            {"id": number, "file_name": f"{number}.png", "width": width, "height": height}
        )
        document["annotations"].append(
            {"image_id": number, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            | {"segmentation": outline, "keypoints": [*corner_of(pixels), 2]}
        )
        if layout == "voc":
            size = f"<size><width>{width}</width><height>{height}</height></size>"
            patch = voc_object("patch", (x1 + 1, y1 + 1, x2, y2))
            save_voc(root / f"Annotations/{number}.xml", size, patch)
        if layout == "masks":
            (root / "masks").mkdir(exist_ok=True)
            Image.fromarray(np.uint8(pixels > 0)).save(root / f"masks/{number}.png")
    if layout in ("coco", "rle"):
        save_text(root / "annotations.json", json.dumps(document))


def check(root, layout, shown):
    samples = open_data(root).labelled("")
    for sample, pixels in zip(samples, shown, strict=True):
        assert np.array_equal(sample.pixels(), pixels)
        if layout == "masks":
            assert np.array_equal(sample.mask(), pixels > 0)
            continue
        [item] = sample.objects
        assert item.box == pytest.approx(box_of(pixels))
        if layout != "voc":
            assert np.array_equal(mask_of(item.outline, pixels.shape[::-1]), pixels > 0)
            assert item.keypoints[0] == pytest.approx((*corner_of(pixels), 2))
            assert item.area == pytest.approx(8 * 16)


def photos(root, orientations):
    return zip(
        *(photo(root / f"images/{n}.png", x) for n, x in enumerate(orientations)), strict=True
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("before", [False, True])
@pytest.mark.parametrize("scale", [0.5, 1, 3])
def test_every_orientation_at_any_size(tmp_path, layout, before, scale):
    stored, shown = photos(tmp_path, range(1, 9))
    seen = [x.repeat(int(2 * scale), 0).repeat(int(2 * scale), 1) for x in (shown, stored)[before]]
    label(tmp_path, layout, [x[::2, ::2] for x in seen])
    check(tmp_path, layout, shown)


@pytest.mark.parametrize("layout", ["coco", "voc"])
@pytest.mark.parametrize(
    ("orientations", "before", "stated"),
    [
        ((1, 1), False, (32, 48)),  # swapped
        ((1, 1), False, (24, 24)),  # the same for every image
        ((6, 3), False, (48, 32)),  # the stored size, with boxes as displayed
        ((6, 3), True, (0, 0)),
        ((6, 3), False, (0, 0)),
    ],
)
def test_the_boxes_decide_where_the_sizes_are_false(tmp_path, layout, orientations, before, stated):
    stored, shown = photos(tmp_path, orientations)
    label(tmp_path, layout, stored if before else shown, stated)
    check(tmp_path, layout, shown)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_proportions_are_refused_but_calibrate(tmp_path, layout):
    [stored], _ = photos(tmp_path, [1])
    label(tmp_path, layout, [np.pad(stored, ((0, 16), (0, 0)))])
    with pytest.raises(EdgeCNNError, match=r"0\.png' is 48×32, but its .* 48×48.* cropped"):
        open_data(tmp_path).labelled("")
    assert len(read_calibration(tmp_path)) == 1


def test_run_lengths_of_another_picture_than_the_boxes_are_refused(tmp_path):
    stored, shown = photos(tmp_path, [3])
    label(tmp_path, "rle", shown)
    document = json.loads((tmp_path / "annotations.json").read_text())
    document["annotations"][0]["segmentation"] = run_lengths(stored[0] > 0)
    with pytest.raises(EdgeCNNError, match="masks do not match their boxes"):
        open_data(save_text(tmp_path / "annotations.json", json.dumps(document))).labelled("")


def test_two_conventions_are_refused_only_if_an_image_depends_on_which(tmp_path):
    stored, shown = photos(tmp_path, [6, 6, 3])
    label(tmp_path, "coco", [stored[0], shown[1]])
    check(tmp_path, "coco", shown[:2])
    label(tmp_path, "coco", [stored[0], *shown[1:]])
    with pytest.raises(EdgeCNNError, match=r"nothing shows which holds for .*2\.png"):
        open_data(tmp_path).labelled("")


@pytest.mark.parametrize(
    ("scale", "stated", "message"),
    [(1, (96, 64), "every box fits the smaller images"), (2, (0, 0), "wholly outside")],
)
def test_sizes_that_the_boxes_put_in_doubt_are_refused(tmp_path, scale, stated, message):
    stored, _ = photos(tmp_path, [1] * 20)
    label(tmp_path, "coco", [x.repeat(scale, 0).repeat(scale, 1) for x in stored], stated)
    with pytest.raises(EdgeCNNError, match=message):
        open_data(tmp_path).labelled("")


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".webp"])
def test_other_formats_are_turned_once(tmp_path, suffix):
    stored, _ = photo(tmp_path / f"images/0{suffix}", 6)
    label(tmp_path, "voc", [stored])
    [sample] = open_data(tmp_path).labelled("")
    assert sample.objects[0].box == pytest.approx((20, 30, 28, 46))
    assert box_of(np.atleast_3d(sample.pixels())[..., 0] > 64) == (20, 30, 28, 46)
