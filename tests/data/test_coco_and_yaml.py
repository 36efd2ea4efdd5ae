"""COCO's JSON, Ultralytics' data.yaml and masks, as the usual tools lay them out."""

import json
from pathlib import Path

import numpy as np
import pytest
from data_sets import save_image, save_text
from PIL import Image

from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.datasets import open_data, read_calibration, read_labelled
from edgecnn.data.samples import Annotation


def coco(name="a.jpg", **changes):
    first = {"id": 1, "image_id": 5, "category_id": 90, "bbox": [1, 2, 10, 8], "area": 40}
    first |= {"segmentation": [[1, 2, 11, 2, 11, 10]], "keypoints": [3, 4, 2]} | changes
    return json.dumps(
        {
            "images": [{"id": 5, "file_name": name}],
            "annotations": [first],
            "categories": [{"id": 3, "name": "car"}, {"id": 90, "name": "cat"}],
        }
    )


CAT = Annotation(
    "cat", (1, 2, 11, 10), area=40, outline=[[1, 2, 11, 2, 11, 10]], keypoints=((3, 4, 2),)
)


@pytest.mark.parametrize(
    ("file", "image", "name"),
    [
        ("annotations/instances_val2017.json", "val2017/a.jpg", "a.jpg"),
        ("annotations/instances_default.json", "images/default/a.jpg", "a.jpg"),  # CVAT
        ("valid/_annotations.coco.json", "valid/a.jpg", "a.jpg"),  # Roboflow
        ("result.json", "images/a.jpg", "C:\\Users\\me\\media\\a.jpg"),  # Label Studio
        ("labels.json", "data/a.jpg", "a.jpg"),  # FiftyOne
    ],
)
def test_coco_as_a_folder_and_as_a_file(tmp_path, file, image, name):
    save_image(tmp_path / image)
    save_text(tmp_path / file, "\ufeff" + coco(name))
    for given in (tmp_path, tmp_path / file):
        [sample] = read_labelled(given)
        assert (sample.name, sample.objects) == (str(tmp_path / image), (CAT,))
        assert [each.name for each in read_calibration(given)] == [sample.name]


def test_cocos_own_splits(tmp_path):
    for split in ("train2017", "val2017"):
        save_image(tmp_path / split / "a.jpg")
        save_text(tmp_path / f"annotations/instances_{split}.json", coco())
    assert Path(read_labelled(tmp_path)[0].name).parent.name == "val2017"
    assert Path(read_calibration(tmp_path)[0].name).parent.name == "train2017"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coco()[:-9], "not valid JSON"),
        ("[]", "not a COCO data set"),
        (coco(category_id=4), "annotation number 1, 4 is missing"),
        (coco(bbox=[1, 2, 3]), "annotation number 1"),
        (coco(bbox=[1, 2, 3, float("nan")]), "not a number"),
        (coco("b.jpg"), "names the image 'b.jpg'"),
    ],
)
def test_a_faulty_coco_file_is_named(tmp_path, text, message):
    save_image(tmp_path / "a.jpg")
    with pytest.raises(EdgeCNNError, match=rf"x\.json.*{message}"):
        read_labelled(save_text(tmp_path / "x.json", text))


@pytest.mark.parametrize(
    ("text", "images"),
    [
        ("val: images/val", "images/val"),
        ("path: /home/me/cats\nval: images/val\ntest:", "images/val"),
        ("path: C:\\data\\cats\nval: images\\val", "images/val"),
        ("val: ../valid/images", "valid/images"),  # Roboflow
        ("path: cats\nval: [images/val]\ndownload: exit 1", "../datasets/cats/images/val"),
        ("val: val.txt", "images/night"),
    ],
)
def test_data_yaml_leads_to_the_images(tmp_path, text, images):
    root = tmp_path / "project"
    save_text(root / "val.txt", "./images/night/a.jpg\n")
    save_image(root / images / "a.jpg")
    save_text(root / images.replace("images", "labels") / "a.txt", "1 0.5 0.5 0.5 1\n")
    [sample] = read_labelled(save_text(root / "data.yaml", f"{text}\nnames: {{0: no, 1: 007}}"))
    assert [(x.label, x.in_pixels(40, 20)) for x in sample.objects] == [("007", (10, 0, 30, 20))]


@pytest.mark.parametrize(
    ("more", "line", "outline", "keypoints"),
    [
        ("", "0 0.25 0 0.75 0 0.75 1", [[10, 0, 30, 0, 30, 20]], ()),
        ("kpt_shape: [2, 3]", "0 .5 .5 .5 1 .25 .5 2 0 0 0", None, ((10, 10, 2), (0, 0, 0))),
        ("kpt_shape: [1, 2]", "0 .5 .5 .5 1 .25 .5", None, ((10, 10, 2),)),
    ],
)
def test_outlines_and_keypoints(tmp_path, more, line, outline, keypoints):
    save_image(tmp_path / "images/val/a.jpg")
    save_text(tmp_path / "labels/val/a.txt", line)
    file = save_text(tmp_path / "data.yaml", f"val: images/val\nnames: [cat]\n{more}")
    for given in (file, tmp_path):
        [found] = read_labelled(given)[0].objects
        expected = Annotation("cat", (10, 0, 30, 20), outline=outline, keypoints=keypoints)
        assert found.placed(40, 20) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("names: [cat]", "names no images"),
        ("val: pictures", "there is no 'pictures'"),
        ("val: .\nkpt_shape: 17", "kpt_shape"),
        ("val: [", "not valid YAML"),
    ],
)
def test_a_faulty_data_yaml_is_named(tmp_path, text, message):
    with pytest.raises(EdgeCNNError, match=rf"data\.yaml.*{message}"):
        read_labelled(save_text(tmp_path / "data.yaml", text))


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
