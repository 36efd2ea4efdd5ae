"""Data sets that are easy to misread, or to refuse for nothing."""

import csv
import io
import random
from pathlib import Path

import numpy as np
import pytest
from data_sets import images, labelled, names, save_text, save_voc
from PIL import Image

from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.images import read_image
from edgecnn.data.datasets import open_data, read_calibration, read_images, read_labelled


@pytest.mark.parametrize(
    ("learnt", "held"),
    [
        ("training_set/{}", "test_set/{}"),
        ("train/{}", "eval/{}"),
        ("TrainData/{}", "Holdout/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("petsTraining/{}", "pets-validation-v2/{}"),
        ("archive/train/{}", "archive/dev/{}"),
        ("{}/train", "{}/test"),
    ],
)
def test_splits_are_not_taken_for_classes(learnt, held, tmp_path):
    images(tmp_path, *(f"{learnt.format(x)}/{x}1.png" for x in ("cat", "dog")))
    images(tmp_path, *(f"{held.format(x)}/{x}2.png" for x in ("cat", "dog")))
    assert labelled(tmp_path) == {"cat2.png": ["cat"], "dog2.png": ["dog"]}
    assert names(read_calibration(tmp_path)) == ["cat1.png", "dog1.png"]


@pytest.mark.parametrize(
    "folders",
    [
        ("train_station", "test_tube"),
        ("valid", "invalid"),
        ("train/steam", "car/taxi", "car/van"),
        ("cat/images", "dog/images"),
    ],
)
def test_classes_are_not_taken_for_splits(folders, tmp_path):
    images(tmp_path, *(f"{folder}/{number}.png" for number, folder in enumerate(folders)))
    assert [x.label for x in sorted(read_labelled(tmp_path), key=lambda x: x.name[-5:])] == [
        folder.split("/")[0] for folder in folders
    ]


def test_a_tree_that_could_be_either_is_ambiguous_until_something_settles_it(tmp_path):
    images(tmp_path, "day/cat/a.png", "day/dog/b.png", "night/cat/c.png", "night/dog/d.png")
    with pytest.raises(EdgeCNNError, match="ambiguous: its folders day, night may be splits"):
        read_labelled(tmp_path)
    assert len(read_calibration(tmp_path)) == 4
    assert labelled(tmp_path, "night") == {"c.png": ["cat"], "d.png": ["dog"]}
    assert open_data(tmp_path).labelled("", ["Night", "Day"])[0].label == "day"
    save_text(tmp_path / "labels.txt", "0 day\n1 night\n")
    assert labelled(tmp_path)["d.png"] == ["night"]


@pytest.mark.parametrize("text", ["Cat\nSea lion\n", "0 cat\n1 sea_lion", "Felis\nOtaria\n", ""])
def test_a_list_of_names_beside_class_folders_is_not_a_list_of_images(text, tmp_path):
    save_text(images(tmp_path, "cat/a.png", "sea_lion/b.png") / "labels.txt", text)
    save_text(tmp_path / "labels.csv", "file,class,width\ncat/a.png,cat,40\n")
    assert labelled(tmp_path) == {"a.png": ["cat"], "b.png": ["sea_lion"]}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("labels.txt", "#1.jpg cat\n# sub/b.jpg cat\n#sub/b.jpg cat\nsub/b.jpg dog"),
        ("labels.csv", "file,label\r\n#1.jpg,cat\r\nsub/b.jpg,dog\r\n"),
        ("labels.csv", "id,file,size,Class\n7,#1.jpg,40,cat\n8,sub/b.jpg,40,dog"),
        ("labels.csv", "label;notes;image\ncat;dark;#1.jpg\ndog;ok;sub/b.jpg"),
        ("labels.tsv", "cat\t#1.jpg\ndog\tsub/b.jpg"),
        ("labels.txt", "# see sub/b.jpg\ncat #1.jpg\n#cat sub/b.jpg\ndog sub/b.jpg"),
        ("labels.csv", ",file,label\n0,#1.jpg,cat\n0,sub/b.jpg,dog"),
        ("labels.csv", '"7","cat","#1.jpg"\n"3","dog","sub/b.jpg"'),
        ("labels.txt", "C:\\My Data\\#1.jpg cat\nC:\\My Data\\sub\\b.jpg dog"),
        ("test.csv", "cat;/home/me/#1.jpg\ndog;\\\\server\\share\\sub\\b.jpg"),
    ],
)
def test_rows_as_people_write_them(file, text, tmp_path):
    save_text(images(tmp_path, "#1.jpg", "sub/b.jpg") / file, text)
    assert labelled(tmp_path) == labelled(tmp_path / file) == {"#1.jpg": ["cat"], "b.jpg": ["dog"]}


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg cat train",
        "a.jpg cat train\nb.jpg dog test",
        "a.jpg cat\nb.jpg cat val",
        "a.jpg train cat\nb.jpg test dog",
        "a.jpg cat 0.9\nb.jpg dog 0.7",
        "a.jpg cat\tindoors",
        "a.jpg  cat  indoors",
        "0 a.jpg train\n1 b.jpg test",
        "cat,a.jpg,indoors",
        "file,label,part\na.jpg,cat,train\nb.jpg,dog,test",
        "file,label,is_valid\na.jpg,cat,True",
        "file,class,xmin,xmax\na.jpg,cat,1,5",
        "file,notes,label,size\na.jpg,,cat,40",
    ],
)
def test_a_third_column_is_never_part_of_a_label(text, tmp_path):
    save_text(images(tmp_path, "a.jpg", "b.jpg") / "labels.txt", text)
    with pytest.raises(EdgeCNNError, match="more than two columns"):
        read_labelled(tmp_path)


@pytest.mark.parametrize(
    "labels", [("bullet train", "test tube"), ("grade 1", "grade 2"), ('"toy train"', '"a test"')]
)
def test_but_a_label_may_end_like_one(labels, tmp_path):
    save_text(
        images(tmp_path, "a.jpg", "b.jpg") / "labels.txt", "a.jpg {}\nb.jpg {}".format(*labels)
    )
    assert [sample.label for sample in read_labelled(tmp_path)] == [x.strip('"') for x in labels]


def test_an_accent_matches_in_either_form(tmp_path):
    save_text(images(tmp_path, "\xe9.jpg") / "labels.txt", "e\u0301.jpg cat")
    assert labelled(tmp_path) == {"\xe9.jpg": ["cat"]}


def test_paths_from_elsewhere_do_not_merge(tmp_path):
    save_text(images(tmp_path, "a.jpg") / "labels.txt", "D:\\x\\a.jpg 1\nD:\\y\\a.jpg 1")
    with pytest.raises(EdgeCNNError, match="both lead to"):
        read_labelled(tmp_path)


@pytest.mark.parametrize("text", ["a.jpg\nc d.jpg\n", ",file\n0,a.jpg\n1,c d.jpg\n"])
def test_calibration_takes_a_list_without_labels(text, tmp_path):
    save_text(file := images(tmp_path, "a.jpg", "b.jpg", "c d.jpg") / "calibration.txt", text)
    assert (
        names(read_calibration(tmp_path)) == names(read_calibration(file)) == ["a.jpg", "c d.jpg"]
    )
    with pytest.raises(EdgeCNNError, match="has no label"):
        read_labelled(file)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#\n;\nz", ["#", ";", "z"]),
        ("#1\n#2\nz\n\n", ["#1", "#2", "z"]),
        ("# my classes\nx,\n\ny,\nz,\n,,", ["x", "y", "z"]),
        ("x\n# of items\nz", ["x", "# of items", "z"]),
        ("x\n\nz", ["x", "class 1", "z"]),
    ],
)
def test_no_class_is_shifted(text, expected, tmp_path):
    save_text(images(tmp_path, "a.jpg") / "a.txt", "".join(f"{n} .5 .5 .2 .2\n" for n in range(3)))
    save_text(tmp_path / "classes.txt", text)
    assert labelled(tmp_path) == {"a.jpg": expected}


def test_the_other_lists_keep_a_name_that_starts_like_a_comment(tmp_path):
    save_voc(images(tmp_path, "voc/JPEGImages/#1.jpg") / "voc/Annotations/#1.xml")
    save_text(tmp_path / "voc/ImageSets/Main/test.txt", "# one image\n#1\n")
    save_text(images(tmp_path, "yolo/#1.jpg") / "yolo/#1.txt", "0 .5 .5 .2 .2")
    save_text(tmp_path / "yolo/test.txt", "# one image\n#1.jpg\n")
    save_text(tmp_path / "data.yaml", "test: yolo/test.txt")
    for data in ("voc", "yolo", "data.yaml"):
        assert list(labelled(tmp_path / data)) == ["#1.jpg"]


def test_all_that_pillow_reads_is_read_and_the_rest_is_counted(tmp_path, caplog):
    for name in ("a.jfif", "b.AVIF", "c.tga", "d.jp2"):
        Image.new("RGB", (16, 16), "red").save(tmp_path / name)
    for name in ("e.heic", "f.HEIC", "g.eps", "notes.txt", "README", "Thumbs.db"):
        save_text(tmp_path / name, "x")
    assert [sample.pixels()[0, 0, 0] > 250 for sample in read_images(tmp_path)] == [True] * 4
    assert "Skipped 3 of the files" in caplog.text and "(2 .heic, 1 .eps)" in caplog.text


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_strokes_on_a_transparent_image_show(mode, ink, tmp_path):
    pixels = np.full((4, 4, 4), ink, np.uint8)
    pixels[..., 3] = 255 * np.eye(4)
    Image.fromarray(pixels).convert(mode).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png")[..., 0] == np.where(np.eye(4), ink, 255 - ink)).all()


PIECES = ("a", "b c", "#", "1", "é", "-", "train", "'", ".v2", "(3)", ",", ";", '"')


def word(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(1, 3)))


@pytest.mark.parametrize("seed", range(4))
def test_whatever_a_spreadsheet_writes_gives_the_right_data_or_an_error(seed, tmp_path):
    rng, read = random.Random(seed), 0
    for number in range(100):
        (root := tmp_path / str(number)).mkdir()
        truth = {f"{word(rng)}{n}.jpg".lstrip("."): word(rng) for n in range(rng.randint(2, 5))}
        order, indexed = rng.choice([1, -1]), rng.random() < 0.3
        text, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting)
        if rng.random() < 0.5:
            writer.writerow([""] * indexed + ["file", "label"][::order])
        for index, (name, label) in enumerate(truth.items()):
            (root / name).touch()
            writer.writerow([index] * indexed + [name, label][::order])
        save_text(root / "labels.csv", text.getvalue())
        try:
            found = {
                Path(x.name).name: x.label.strip("'") for x in read_labelled(root / "labels.csv")
            }
        except EdgeCNNError:
            continue
        assert found == {name: label.strip("'") for name, label in truth.items()}, text.getvalue()
        read += 1
    assert read >= 85


@pytest.mark.parametrize(
    "file",
    ["labels.txt", "test.csv", "yolo/classes.txt", "yolo/test.txt", "yolo/a.txt", "list.txt"],
)
def test_no_text_gives_a_traceback(file, tmp_path):
    save_text(images(tmp_path, "a.jpg", "yolo/a.jpg") / "yolo/a.txt", "0 .5 .5 .2 .2")
    save_text(tmp_path / "data.yaml", "test: list.txt")
    data = tmp_path / "data.yaml" if file == "list.txt" else (tmp_path / file).parent
    odd = ("a.jpg", "\n", "\n", " ", "\t", "\\", "/", "..", "~", "C:", "\0", "x" * 300, "²", ".5 ")
    rng, refused = random.Random(0), 0
    for _ in range(300):
        save_text(tmp_path / file, "".join(rng.choices((*PIECES, *odd), k=rng.randint(0, 8))))
        try:
            assert all(Path(sample.name).name == "a.jpg" for sample in read_labelled(data))
        except EdgeCNNError:
            refused += 1
    assert refused or file == "yolo/classes.txt"
