"""COCO's JSON and Ultralytics' data.yaml, as the usual tools lay them out."""

import json
import shutil
from pathlib import Path

import pytest
from data_sets import images, labelled, save_image, save_text, save_voc, voc_object

from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.datasets import open_data, read_calibration, read_labelled
from edgecnn.data.samples import Annotation


def coco(name="a.jpg", more=(), **changes):
    first = {"id": 1, "image_id": 5, "category_id": 90, "bbox": [1, 2, 10, 8], "area": 40}
    first |= {"segmentation": [[1, 2, 11, 2, 11, 10]], "keypoints": [3, 4, 2]} | changes
    return json.dumps(
        {
            "images": [{"id": 5, "file_name": name}, *more],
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
        ("result.json", "images/7-a b.jpg", "images/7-a%20b.jpg"),  # Label Studio's upload
        ("result.json", "images/a b.jpg", "/data/local-files/?d=a%20b.jpg"),
        ("result.json", "images/a%20b.jpg", "images/a%20b.jpg"),
        ("val_annotations.json", "val/a.jpg", "a.jpg"),
        ("annotations/val.json", "val2017/a.jpg", "a.jpg"),
        ("pets_test_coco.json", "test/images/a.jpg", "a.jpg"),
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
        (coco(bbox=[1, 2, 3, 4] * 2), "`bbox` has 8 numbers"),
        (coco(segmentation={"size": [20, 40], "counts": [3, 4]}), "do not add up"),
        (coco(more=[{"id": 5, "file_name": "b.jpg"}]), "the id 5 to two images"),
        (coco().replace('"id": 3', '"id": 90'), "the id 90 to two categories"),
        (coco("x/a.jpg", [{"id": 6, "file_name": "y/a.jpg"}]), "two entries that lead to"),
        (coco(None), "the id 5 has no `file_name`"),
        (coco("b.jpg"), "names the image 'b.jpg'"),
    ],
)
def test_a_faulty_coco_file_is_named(tmp_path, text, message):
    save_image(tmp_path / "a.jpg")
    with pytest.raises(EdgeCNNError, match=rf"x\.json.*{message}"):
        read_labelled(save_text(tmp_path / "x.json", text))


def test_an_empty_coco_file_does_not_make_its_images_a_class(tmp_path):
    save_text(images(tmp_path, "images/a.jpg") / "annotations.json", "")
    with pytest.raises(EdgeCNNError, match="not valid JSON"):
        read_labelled(tmp_path)


def test_a_pose_model_gets_the_keypoints_of_cocos_own_folder(tmp_path):
    root = images(tmp_path / "coco", "val2017/a.jpg", "test2017/a.jpg")
    save_text(root / "annotations/instances_val2017.json", coco(keypoints=[]))
    save_text(root / "annotations/person_keypoints_val2017.json", coco())
    for name in ("captions_val2017", "image_info_test2017"):
        save_text(root / f"annotations/{name}.json", '{"images": [], "categories": []}')
    for given in (root, tmp_path):
        assert read_labelled(given)[0].objects[0].keypoints == ()
        data = open_data(given, keypoints=True)
        assert data.choose(None, ["test", "val"]) == "val2017"
        assert data.labelled("val2017")[0].objects == (CAT,)
    name = "person_keypoints_val2017"
    assert open_data(root, name, keypoints=True).labelled(name)[0].objects == (CAT,)


def test_a_coco_split_takes_no_image_of_another(tmp_path):
    images(tmp_path, "train/a.jpg", "val/a.jpg", "images/b.jpg")
    save_text(tmp_path / "train_annotations.json", coco())
    file = save_text(tmp_path / "val_annotations.json", coco())
    assert read_labelled(tmp_path)[0].name == str(tmp_path / "val/a.jpg")
    assert read_calibration(tmp_path)[0].name == str(tmp_path / "train/a.jpg")
    save_text(file, coco(more=[{"id": 6, "file_name": "train/a.jpg"}]))
    assert [Path(x.name).parent.name for x in read_labelled(tmp_path)] == ["val", "train"]
    save_text(file, coco(more=[{"id": 6, "file_name": "b.jpg"}]))
    with pytest.raises(EdgeCNNError, match=r"names the image 'b\.jpg'"):
        read_labelled(tmp_path)


@pytest.mark.parametrize(
    ("changes", "boxes"),
    [
        ({"bbox": []}, [(1, 2, 11, 10)]),
        ({"bbox": None, "segmentation": [1, 2, 11, 2, 11, 10]}, [(1, 2, 11, 10)]),
        ({"bbox": [0, 0, 0, 0]}, [(1, 2, 11, 10)]),
        ({"bbox": [], "segmentation": {"size": [20, 40], "counts": [43, 5, 752]}}, [(2, 3, 3, 8)]),
        (
            {"bbox": [], "segmentation": [], "keypoints": [3, 4, 2, 0, 0, 0, 5, 9, 1]},
            [(3, 4, 5, 9)],
        ),
        ({"bbox": [], "segmentation": [], "keypoints": []}, []),
        ({"bbox": [11, 10, -10, -8]}, [(1, 2, 11, 10)]),
        ({"bbox": [0.25, 0.5, 0.5, 0.25], "segmentation": []}, [(10, 10, 30, 15)]),
        ({"image_id": "5", "category_id": 90.0}, [(1, 2, 11, 10)]),
        ({"more": [{"id": 5, "file_name": "a.jpg"}]}, [(1, 2, 11, 10)]),
        ({"more": [{"id": 6, "file_name": "a.jpg"}]}, [(1, 2, 11, 10)]),
    ],
    ids=str,
)
def test_coco_as_converters_write_it(tmp_path, changes, boxes):
    [sample] = read_labelled(save_text(images(tmp_path, "a.jpg") / "x.json", coco(**changes)))
    assert [item.in_pixels(40, 20) for item in sample.objects] == boxes


def yolo_splits(root, *folders):
    for folder in folders:
        save_image(root / folder / "a.jpg")
        save_text(root / folder.replace("images", "labels") / "a.txt", "0 .5 .5 .2 .2")
    return root


@pytest.mark.parametrize(
    ("start", "train", "val", "test"),
    [
        ("", "images/train", "images/val", "test/images"),
        ("", "images/train", "images/val", "night/images"),
        ("", "images/train", "images/val", "other/images/val"),
        ("/home/me/", "images/train", "images/val", "test/images"),
        ("../", "train/images", "valid/images", "test/images"),  # Roboflow
    ],
)
def test_a_split_that_is_not_there_takes_no_other_images(tmp_path, caplog, start, train, val, test):
    root = yolo_splits(tmp_path / "cats", train, val)
    yolo_splits(tmp_path, train, val, test)  # of another data set
    text = f"train: {start}{train}\nval: {start}{val}\ntest: {start}{test}\nnames: [cat]"
    file = save_text(root / "data.yaml", text)
    assert [sample.name for sample in read_labelled(file)] == [str(root / val / "a.jpg")]
    assert "no images for `test`, so `val` is used" in caplog.text
    with pytest.raises(EdgeCNNError, match="`test`: there is no"):
        read_labelled(file, "test")
    shutil.rmtree(root / val)
    with pytest.raises(EdgeCNNError, match="`test`: there is no"):
        read_labelled(file)


def test_a_list_takes_no_image_of_another_split(tmp_path):
    save_text(yolo_splits(tmp_path / "a", "images/train") / "test.txt", "images/test/a.jpg")
    with pytest.raises(EdgeCNNError, match="0 images in"):
        read_labelled(tmp_path / "a")
    save_text(yolo_splits(tmp_path, "images") / "test.txt", "test/images/a.jpg")
    with pytest.raises(EdgeCNNError, match="there is no 'test/images/a"):
        read_labelled(save_text(tmp_path / "data.yaml", "test: test.txt"))


def test_label_studios_names_in_the_other_layouts(tmp_path):
    save_text(images(tmp_path, "yolo/images/a b.jpg") / "yolo/labels/a%20b.txt", "0 .5 .5 .2 .2")
    save_text(tmp_path / "data.yaml", "val: yolo/images")
    save_voc(images(tmp_path, "voc/a b.jpg") / "voc/a%20b.xml", voc_object("0", (1, 1, 5, 5)))
    save_text(images(tmp_path, "list/a b.jpg") / "list/labels.csv", "a%20b.jpg,0")
    for data in ("yolo", "data.yaml", "voc", "list"):
        assert labelled(tmp_path / data) == {"a b.jpg": ["0"]}


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("val: images/val", "images/val"),
        ("path: /home/me/cats\nval: images/val\ntest:", "images/val"),
        ("path: C:\\data\\cats\nval: images\\val", "images/val"),
        ("val: ../valid/images", "valid/images"),  # Roboflow
        ("path: cats\nval: [images/val]\ndownload: exit 1", "../datasets/cats/images/val"),
        ("train: /content/cats/images/train\nval: D:/pets/images/val", "images/val"),
        ("val: /home/test/project/images", "images"),
        ("validation: images/val", "images/val"),
        ("val: val.txt", "images/night"),
    ],
)
def test_data_yaml_leads_to_the_images(tmp_path, text, folder):
    root = tmp_path / "project"
    save_text(root / "val.txt", "./images/night/a.jpg\n")
    save_image(root / folder / "a.jpg")
    save_text(root / folder.replace("images", "labels") / "a.txt", "1 0.5 0.5 0.5 1\n")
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
