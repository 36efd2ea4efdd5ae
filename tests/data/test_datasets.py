from collections import Counter

import needs
import numpy as np
import pytest
from data_sets import images, labelled, names, save_idx, save_text, save_voc, voc_object
from PIL import Image

from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.data.datasets import read_calibration, read_labelled
from edgecnn.data.labels import class_names, match_labels
from edgecnn.data.samples import Annotation, Sample


def test_class_folders_as_people_keep_them(tmp_path):
    images(tmp_path, "cat/a.JPG", "cat/more/b.png", "train/c.jpg", "__MACOSX/cat/a.jpg")
    for junk in (".DS_Store", "cat/._a.jpg", "cat/Thumbs.db", "README.txt"):
        save_text(tmp_path / junk, "junk")
    save_text(tmp_path / "labels.txt", "cat\ntrain\n")
    assert labelled(tmp_path) == {"a.JPG": ["cat"], "b.png": ["cat"], "c.jpg": ["train"]}


def test_sub_folders_are_splits(tmp_path):
    images(tmp_path, "Train/cat/a.jpg", "val/cat/b.jpg", "test/dog/c.jpg", "night/dog/d.jpg")
    assert labelled(tmp_path) == {"c.jpg": ["dog"]}
    assert labelled(tmp_path, "train") == {"a.jpg": ["cat"]}
    assert labelled(tmp_path, "night") == {"d.jpg": ["dog"]}
    assert names(read_calibration(tmp_path)) == ["a.jpg"]
    with pytest.raises(UsageError, match="Did you mean 'test'"):
        read_labelled(tmp_path, "tset")


def test_calibration_needs_no_labels(tmp_path):
    images(tmp_path, "a.jpg", "day/b.jpg", "night/c.jpg")
    assert names(read_calibration(tmp_path)) == ["a.jpg", "b.jpg", "c.jpg"]
    assert names(read_calibration(tmp_path, "night")) == ["c.jpg"]
    with pytest.raises(EdgeCNNError, match=r"a\.jpg' has no label"):
        read_labelled(tmp_path)
    with pytest.raises(UsageError, match="no split 'test'"):
        read_calibration(tmp_path, "test")


@pytest.mark.parametrize(
    "text",
    [
        "a b.jpg sea lion\nsub/c.png 7",
        "\ufeffa b.jpg\tsea lion\r\n\r\nsub\\c.png\t7\r\n",
        "# a comment\n  a b.jpg   sea lion  \n./sub/c.png 7\n",
        'My photos;;\nfile;label;\n"a b.jpg";"sea lion";\n;;\nsub/c.png;7;\n',
        "sep=,\na b.jpg, sea lion\nsub/c.png,7\nsub/c.png,7\n",
    ],
)
def test_a_label_list_as_people_save_it(text, tmp_path):
    save_text(images(tmp_path, "a b.jpg", "sub/c.png") / "labels.txt", text)
    assert labelled(tmp_path) == {"a b.jpg": ["sea lion"], "c.png": ["7"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg 1\nb.jpg", "line 2: expected `file label`"),
        ("a.jgp 1\nb.jpg 2", "line 1: expected `file label`"),
        ("a.jpg 1\nbb.jpg 2", r"line 2: .* Did you mean .*b\.jpg"),
        ("a.jpg 1\na.jpg 2", "both '1' and '2'"),
        ("a.jpg,cat,checked", "line 1: .* more than two columns"),
        ('a.jpg;"cat";"checked"', "line 1: .* more than two columns"),
        ("a.jpg 1 20 30", "line 1: .* more than two columns"),
        ("", "lists no images"),
    ],
)
def test_a_faulty_label_list_names_the_line(text, message, tmp_path):
    save_text(images(tmp_path, "a.jpg", "b.jpg") / "labels.txt", text)
    with pytest.raises(EdgeCNNError, match=message):
        read_labelled(tmp_path)


def test_split_picks_a_label_list(tmp_path):
    for name, line in (("train", "a.jpg 0"), ("test", "b.jpg 1"), ("hard", "b.jpg 2")):
        save_text(images(tmp_path, "a.jpg", "b.jpg") / f"{name}.txt", line)
    assert labelled(tmp_path) == {"b.jpg": ["1"]}
    assert labelled(tmp_path, "hard") == {"b.jpg": ["2"]}


@pytest.mark.parametrize(("folder", "suffix"), [(".", ""), (".", ".gz"), ("raw", ".gz")])
def test_idx_files(folder, suffix, tmp_path):
    pixels = np.arange(600 * 2 * 3).reshape(600, 2, 3) % 256
    save_idx(tmp_path / folder, "train", pixels, np.arange(600) // 60, suffix)
    save_idx(tmp_path / folder, "t10k", pixels[:2], [7, 1], suffix)
    for split in (None, "test", "t10k"):
        assert [sample.label for sample in read_labelled(tmp_path, split)] == ["7", "1"]
    assert read_labelled(tmp_path)[1].pixels().tolist() == [[6, 7, 8], [9, 10, 11]]
    assert set(Counter(sample.label for sample in read_calibration(tmp_path)).values()) == {50}


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_faulty_idx_files_are_named(suffix, tmp_path):
    save_idx(tmp_path, "t10k", np.zeros((3, 2, 2)), [1, 2], suffix)
    with pytest.raises(EdgeCNNError, match=r"3 images, but .* 2 labels"):
        read_labelled(tmp_path)
    file = tmp_path / f"t10k-images-idx3-ubyte{suffix}"
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(EdgeCNNError, match=r"t10k-images.* is cut off"):
        read_labelled(tmp_path)
    file.unlink()
    with pytest.raises(EdgeCNNError, match="no IDX file of images"):
        read_labelled(tmp_path)


@pytest.mark.parametrize(
    ("image", "xml"),
    [
        ("JPEGImages/a.jpg", "Annotations/a.xml"),
        ("VOC2007/JPEGImages/a.jpg", "VOC2007/Annotations/a.xml"),
        ("images/a.PNG", "annotations/a.XML"),
        ("a.jpg", "a.xml"),
        ("test/a.jpg", "test/a.xml"),
    ],
)
def test_voc_objects(image, xml, tmp_path):
    hand = voc_object("hand", (2, 2, 3, 3)).replace("object>", "part>")
    save_voc(
        images(tmp_path, image) / xml,
        voc_object("person", (1, 1, 40, 20), inside=hand),
        voc_object(" cat\n", (2.5, 3, "10.25", 4), inside="<difficult>1</difficult>"),
        voc_object("dot", (5, 5, 5, 5)),
        voc_object("backwards", (9, 9, 3, 3)),
    )
    assert read_labelled(tmp_path)[0].objects == (
        Annotation("person", (0, 0, 40, 20)),
        Annotation("cat", (1.5, 2, 10.25, 4), difficult=True),
        Annotation("dot", (4, 4, 5, 5)),
        Annotation("backwards", (2, 2, 9, 9)),
    )


def test_voc_lists_are_splits(tmp_path):
    for name in ("a", "b.1"):
        save_voc(images(tmp_path, f"JPEGImages/{name}.jpg") / f"Annotations/{name}.xml")
    for name, text in (("train", "a\r\n"), ("val", "b.1\n\n"), ("cat_val", "a -1"), ("old", "c")):
        save_text(tmp_path / f"ImageSets/Main/{name}.txt", text)
    assert labelled(tmp_path) == {"b.1.jpg": []}
    assert names(read_calibration(tmp_path)) == ["a.jpg"]
    with pytest.raises(UsageError, match=r"Choose from: old, train, val\."):
        read_labelled(tmp_path, "test")
    with pytest.raises(EdgeCNNError, match=r"line 1: there is no 'c\.xml'"):
        read_labelled(tmp_path, "old")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<object>", "not valid XML"),
        (voc_object("", (1, 1, 2, 2)), "no <name>"),
        (voc_object("cat", (1, "", 2, 2)), "<ymin> of a 'cat' must be a number"),
        (voc_object("cat", (1, 1, "nan", 2)), "<xmax> of a 'cat' must be a number"),
        (voc_object("cat", (1, 1, 2, 2), "<difficult>very</difficult>"), "0 or 1"),
    ],
)
def test_a_faulty_voc_file_is_named(content, message, tmp_path):
    save_voc(images(tmp_path, "a.jpg") / "a.xml", content)
    with pytest.raises(EdgeCNNError, match=rf"a\.xml.*{message}"):
        read_labelled(tmp_path)


def test_yolos_boxes_are_for_the_image_as_displayed(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (100, 40)).save(tmp_path / "a.jpg", exif=turned)
    save_text(tmp_path / "a.txt", "0 0.5 0.75 1 0.5")
    (sample,) = read_labelled(tmp_path)
    height, width, _ = sample.pixels().shape
    assert sample.objects[0].in_pixels(width, height) == (0, 50, 40, 100)


@pytest.mark.parametrize(
    ("image", "label", "file", "text"),
    [
        ("images/val/a.jpg", "labels/val/a.txt", "data.yaml", "names:\n  1: no\n  0: cat"),
        ("valid/images/a.jpg", "valid/labels/a.txt", "data.yaml", "nc: 2\nnames: ['cat', 'no']"),
        ("images/a.jpg", "labels/a.txt", "labels/classes.txt", "\ufeffcat\r\nno\r\n\r\n"),
        ("obj_train_data/a.jpg", "obj_train_data/a.txt", "obj.names", "cat\nno"),
        ("a.jpg", "a.txt", "labels.txt", "cat\nno"),
    ],
)
def test_yolo_layouts(image, label, file, text, tmp_path):
    save_text(images(tmp_path, image) / label, "1 0.5 0.25 0.5 0.5\r\n\n0.0\t0,5 .5 1 1e0 \n")
    save_text(tmp_path / file, text)
    assert read_labelled(tmp_path)[0].objects == (
        Annotation("no", (0.25, 0, 0.75, 0.5), relative=True),
        Annotation("cat", (0, 0, 1, 1), relative=True),
    )


def test_yolo_lists_and_images_without_objects(tmp_path, caplog):
    images(tmp_path, "images/a.jpg", "images/b.jpg", "images/c.jpg", "images/d.jpg")
    save_text(tmp_path / "labels/a.txt", "3 0.5 0.5 0.1 0.1")
    save_text(tmp_path / "labels/b.txt", "")
    save_text(tmp_path / "test.txt", "/home/me/images/a.jpg\nC:\\data\\b.jpg\n./images/c.jpg")
    assert labelled(tmp_path) == {"a.jpg": ["3"], "b.jpg": [], "c.jpg": []}
    assert "1 of 3 images have no label file" in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 0.5 0.1", "five numbers"),
        ("0 0.1 0.1 0.2 0.1 0.2", "five numbers"),
        ("0 20 10 5 5", "Divide pixels"),
        ("0 nan 0.5 0.1 0.1", "outside 0 to 1"),
        ("2 0.5 0.5 0.1 0.1", "from 0 to 1, as 2 are named"),
    ],
)
def test_a_faulty_yolo_line_is_named(line, message, tmp_path):
    save_text(images(tmp_path, "a.jpg") / "a.txt", f"0 0.5 0.5 1 1\n{line}")
    save_text(tmp_path / "classes.txt", "cat\ndog")
    with pytest.raises(EdgeCNNError, match=rf"a\.txt', line 2: .*{message}"):
        read_labelled(tmp_path)


def with_labels(*labels):
    return [Sample(f"image {label}", None, label) for label in labels]


def test_labels_match_by_name_in_any_spelling_or_by_index():
    samples = with_labels("Sea_Lion", "cafe\u0301", "1", "01", "0.0")
    assert match_labels(samples, 2, ["café", "sea lion"]) == {
        "Sea_Lion": 1,
        "cafe\u0301": 0,
        "1": 1,
        "01": 1,
        "0.0": 0,
    }


@pytest.mark.parametrize(
    ("found", "known", "message"),
    [
        (["dgo", "cat", "yak"], ["cat", "dog"], "'dgo'.*Did you mean 'dog'.*same goes for 'yak'"),
        (["2"], ["cat", "dog"], "'2', which is not one of"),
        (["0"], ["1", "2"], "'0', which is not one of"),
        (["cat"], None, "have no names"),
        (["crane"], ["crane", "Crane"], r"names the classes \[0, 1\]"),
    ],
)
def test_a_label_that_the_model_lacks_is_named(found, known, message):
    with pytest.raises(EdgeCNNError, match=message):
        match_labels(with_labels(*found), 2, known)


def test_yolos_own_list_keeps_its_order_and_its_unused_classes(tmp_path):
    save_text(images(tmp_path, "a.jpg") / "a.txt", "0 .5 .5 .2 .2\n2 .5 .5 .2 .2")
    save_text(tmp_path / "data.yaml", "names: [yak, dog, cat]")
    assert class_names(read_labelled(tmp_path)) == ("yak", "dog", "cat")
    save_text(tmp_path / "data.yaml", "names:\n  0: yak\n  1:\n  2: cat")
    with pytest.raises(EdgeCNNError, match="must list every class"):
        read_labelled(tmp_path)


@pytest.mark.parametrize("line", ['a.jpg,"tench, Tinca"', "a.jpg tench, Tinca"])
def test_a_label_may_hold_a_comma(line, tmp_path):
    save_text(images(tmp_path, "a.jpg") / "labels.txt", line)
    assert labelled(tmp_path) == {"a.jpg": ["tench, Tinca"]}


def test_class_names_are_ordered_and_merged():
    assert class_names(with_labels("10", "2", "02", "Cat", "cat", "Bee")) == (
        "2",
        "10",
        "Bee",
        "cat",
    )


def test_real_data_sets():
    assert len(read_labelled(needs.data("mnist"))) == 10_000
    assert len(read_labelled(needs.data("photos"))) == 800
    assert len(read_calibration(needs.data("photos"))) == 200
    cells = [s for split in ("trainval", "test") for s in read_labelled(needs.data("bccd"), split)]
    counts = Counter(label for sample in cells for label in sample.labels)
    assert counts == {"RBC": 4155, "WBC": 372, "Platelets": 361}
    objects = [item for s in read_labelled(needs.data("voc2012-100")) for item in s.objects]
    assert (len(objects), sum(item.difficult for item in objects)) == (273, 38)
