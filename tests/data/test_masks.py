"""Masks, under the names that public data sets and labelling tools give them."""

from pathlib import Path

import numpy as np
import pytest
from data_sets import images, labelled, names, save_image, save_text, save_voc
from PIL import Image

from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.datasets import open_data, read_calibration


def stripe(number):
    mask = np.zeros((20, 40), np.uint8)
    mask[:, 8 * number : 8 * number + 8] = 255
    return mask


def save_mask(file, number):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(stripe(number)).save(file)


def masked(root):
    data = open_data(root, by_pixel=True)
    return data.labelled(data.choose(None, ["val"]))


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "I;16"])
def test_a_masks_values_are_its_classes(tmp_path, mode):
    save_image(tmp_path / "images/val/a.jpg")
    (tmp_path / "masks/val").mkdir(parents=True)
    classes = np.arange(800, dtype=np.uint8).reshape(20, 40) % 3
    mask = Image.fromarray(classes.astype(np.uint16) if mode == "I;16" else classes)
    if mode == "P":
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    mask.convert(mode).save(tmp_path / "masks/val/a.png")
    [sample] = open_data(tmp_path, by_pixel=True).labelled("val")
    assert np.array_equal(sample.mask(), classes)
    assert [each.name for each in read_calibration(tmp_path)] == [sample.name]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/{}_mask.png"),
        ("images/{}.jpg", "masks/{}.jpg"),
        ("images/{}.jpg", "masks/{}.jpg.png"),
        ("images/{}.jpg", "masks/mask_{}.tif"),
        ("imgs/img_{}.png", "gt/{}-GT.bmp"),
        ("images/{}_sat.jpg", "labels/{}_L.png"),
        ("images/{}_leftImg8bit.png", "masks/{}_gtFine_labelTrainIds.png"),
        ("images/{}.jpg", "annotations/trimaps/{}.png"),
        ("train/{}.jpg", "train_masks/{}_mask.gif"),
        ("val/images/{}.jpg", "val/masks/{}_segmentation.png"),
        ("{}.jpg", "masks/{}.png"),
        ("{}.tif", "{}_mask.tif"),
        ("case{0}/{0}_sat.jpg", "case{0}/{0}_mask.png"),
    ],
)
def test_each_image_gets_its_mask_and_no_mask_calibrates(tmp_path, image, mask):
    for number in range(3):
        save_image(tmp_path / image.format(number))
        save_mask(tmp_path / mask.format(number), number)
    photos = [str(tmp_path / image.format(number)) for number in range(3)]
    samples = masked(tmp_path)
    assert [x.name for x in samples] == [x.name for x in read_calibration(tmp_path)] == photos
    assert np.array_equal([x.mask() > 0 for x in samples], [stripe(n) > 0 for n in range(3)])


def test_a_classifier_takes_no_mask_for_a_photo_and_no_photo_for_a_mask(tmp_path):
    scans = images(tmp_path / "scans", "benign/a.png", "malign/b.png")
    for name in ("benign/a_mask.png", "benign/a_mask_1.png", "malign/b_mask.png"):
        save_mask(scans / name, 0)
    assert labelled(scans) == {"a.png": ["benign"], "b.png": ["malign"]}
    with pytest.raises(EdgeCNNError, match=r"a\.png' has 2 masks"):
        masked(scans)
    faces = images(tmp_path / "faces", "ann/a.png", "mask/b_mask.png")
    noise = np.random.default_rng(0).integers(0, 255, (20, 40, 3), np.uint8)
    Image.fromarray(noise).save(faces / "ann/a_mask.png")
    assert list(labelled(faces)) == ["a.png", "a_mask.png", "b_mask.png"]


def test_an_image_without_labels_calibrates_and_is_counted(tmp_path, caplog):
    save_mask(images(tmp_path / "m", "images/a.jpg", "images/b.jpg") / "masks/a.png", 0)
    save_voc(images(tmp_path / "voc", "a.jpg", "b.jpg") / "a.xml")
    for root, lacking in ((tmp_path / "m", "mask"), (tmp_path / "voc", "label file")):
        assert names(read_calibration(root)) == ["a.jpg", "b.jpg"]
        assert names(masked(root)) == ["a.jpg"]
        assert caplog.messages[-1].startswith("Left out 1 of 2 images")
        assert f"b.jpg', for want of a {lacking}" in caplog.messages[-1]


@pytest.mark.parametrize("first", ["a.png", "a_drawn.png"])
def test_masks_that_match_no_image_are_refused(tmp_path, first):
    images(tmp_path, "images/a.jpg", "images/b.jpg")
    for name in (first, "b_drawn.png"):
        save_mask(tmp_path / "masks" / name, 0)
    assert names(read_calibration(tmp_path)) == ["a.jpg", "b.jpg"]
    with pytest.raises(
        EdgeCNNError, match=r"has no mask, and the mask .*_drawn\.png' has no image"
    ):
        masked(tmp_path)


def test_test_images_whose_masks_are_withheld_are_no_split(tmp_path):
    save_mask(images(tmp_path, "images/val/a.jpg", "images/test/a.jpg") / "masks/val/a.png", 0)
    assert list(open_data(tmp_path, by_pixel=True).splits) == ["val"]


def test_vocs_masks_one_folder_down(tmp_path):
    root = images(tmp_path / "VOC2012", "JPEGImages/a.jpg", "JPEGImages/b.jpg")
    save_voc(root / "Annotations/a.xml")
    save_mask(root / "SegmentationClass/a.png", 1)
    save_text(root / "ImageSets/Segmentation/val.txt", "a\na.jpg\n")
    [sample] = masked(tmp_path)
    assert Path(sample.name).name == "a.jpg" and np.array_equal(sample.mask(), stripe(1))


def test_classes_in_a_jpeg_are_refused(tmp_path):
    save_image(images(tmp_path, "images/a.jpg") / "masks/a.jpg", colour=(2, 2, 2))
    with pytest.raises(EdgeCNNError, match="is a JPEG"):
        masked(tmp_path)[0].mask()
