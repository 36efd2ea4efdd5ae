"""`predict` and `edgecnn run`, on models that find a red and a blue square."""

import shutil

import numpy as np
import pytest
from cli_runner import invoke
from PIL import Image

from edgecnn.core.images import read_image
from edgecnn.runtime import Detection, load

RED, BLUE = (64, 32, 96, 64), (192, 96, 224, 128)


@pytest.fixture
def scene(workspace):
    return workspace / "scene.ppm"


@pytest.mark.parametrize("target", ["onnx", "intel", "arm"])
def test_own_yolov8_from_export_to_boxes(capfd, workspace, scene, tmp_path, target):
    options = ["--head", "yolov8", "--labels", workspace / "labels.txt", "-o", tmp_path / "own"]
    options += ["--scale", "1/255"]
    options += (
        ["--calib", workspace / "calibration", "--effort", "fast"] if target != "onnx" else []
    )
    exported = invoke(capfd, "export", workspace / "yolov8.onnx", "--target", target, *options)
    assert exported.status == 0, exported.err

    (entry,) = invoke(capfd, "run", tmp_path / "own", scene, "--json").json
    red, blue = entry["detections"]
    assert (red["label"], red["index"], blue["label"], blue["index"]) == ("red", 0, "blue", 1)
    assert [*red["box"], *blue["box"]] == pytest.approx(RED + BLUE, abs=1.5)
    assert [red["score"], blue["score"]] == pytest.approx([0.9875, 0.9667], abs=0.02)


def test_predict_takes_any_form_of_an_image_and_its_limits(bundle, scene):
    model = load(bundle("yolov8", "arm"))
    found = model.predict(scene)
    assert [type(each) for each in found] == [Detection] * 2
    bgr = read_image(scene)[..., ::-1].copy()
    for form in (str(scene), Image.open(scene), Image.open(scene).convert("RGBA"), bgr[..., ::-1]):
        assert model.predict(form) == found
    assert model.predict(scene, top=1) == model.predict(scene, score=found[0].score) == found[:1]
    assert len(model.predict(scene, score=0, iou=1)) == 64


def test_boxes_match_a_rotated_photo_as_it_is_displayed(bundle, scene, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = Image.open(scene).transpose(Image.Transpose.ROTATE_90)
    sideways.save(tmp_path / "photo.jpg", exif=exif, quality=100, subsampling=0)
    red, blue = load(bundle("yolov8", "arm")).predict(tmp_path / "photo.jpg")
    assert red.box + blue.box == pytest.approx(RED + BLUE, abs=1.5)


def test_tables(capfd, bundle, scene):
    def rows(head, *options):
        result = invoke(capfd, "run", bundle(head, "arm").path, scene, *options)
        return [line.split()[1:] for line in result.out.splitlines()[2:]]

    assert [(row[0], len(row)) for row in rows("yolov8")] == [("red", 6), ("blue", 6)]
    assert rows("yolov8", "--score", 1) == [["(nothing", "found)"]]
    assert [row[0] for row in rows("classifier")] == ["red", "blue"]
    assert rows("raw")[0][:4] == ["out", "[1,", "6,", "64]"]


def test_a_raw_model_gives_its_values(capfd, bundle, scene):
    raw = bundle("raw", "arm")
    (entry,) = invoke(capfd, "run", raw.path, scene, "--json").json
    assert np.array_equal(entry["outputs"][0]["values"], load(raw).predict(scene)[0])


def test_draw_puts_a_box_and_a_name_on_each_object(capfd, bundle, scene, tmp_path):
    arguments = bundle("yolov8", "arm").path, scene, "--draw", tmp_path / "new/folder", "--json"
    (entry,) = invoke(capfd, "run", *arguments).json
    drawn = read_image(entry["drawing"])
    changed = (drawn != read_image(scene)).any(2)
    for x1, y1, x2, y2 in (RED, BLUE):
        assert changed[y1 + 2 : y2 - 2, x1 : x1 + 2].any(1).all()
        assert not changed[y1 + 4 : y2 - 4, x1 + 4 : x2 - 4].any()
        name = drawn[y1 - 14 : y1 - 2, x1 + 2 : x2].max(2)
        assert name.min() < 100 and np.median(name) > 200
    assert not changed[:, :60].any()


def test_drawings_replace_no_input_and_not_each_other(capfd, bundle, scene, tmp_path):
    names = ["a.png", "a-drawn.png", "sub/a.png", "grey.JPG"]
    (tmp_path / "sub").mkdir()
    for name in names:
        Image.open(scene).convert("L" if "grey" in name else "RGB").save(tmp_path / name)
    before = {name: (tmp_path / name).read_bytes() for name in names}
    arguments = bundle("classifier", "arm").path, tmp_path, "--draw", tmp_path, "--json"
    entries = invoke(capfd, "run", *arguments).json
    assert len({entry["drawing"] for entry in entries}) == 4
    assert len(list(tmp_path.rglob("*.*"))) == 8
    assert before == {name: (tmp_path / name).read_bytes() for name in names}


def test_a_broken_image_is_named_and_the_others_are_answered(capfd, bundle, scene, tmp_path):
    broken = shutil.copy(scene, tmp_path / "cut.ppm")
    broken.write_bytes(broken.read_bytes()[:999])
    result = invoke(capfd, "run", bundle("yolov8", "arm").path, broken, scene)
    assert result.status == 1 and "cut.ppm" in result.err and "blue" in result.out


@pytest.mark.parametrize(
    ("head", "options", "message"),
    [
        ("yolov8", ["--score", 25], "at most 1"),
        ("yolov8", ["--iou", "nan"], "from 0 to 1"),
        ("yolov8", ["scene.pmm"], "Did you mean 'scene.ppm'"),
        ("yolov8", ["--draw", "labels.txt"], "is a file"),
        ("raw", ["--draw", "drawn"], "--head"),
    ],
)
def test_wrong_usage(capfd, monkeypatch, bundle, workspace, head, options, message):
    monkeypatch.chdir(workspace)
    result = invoke(capfd, "run", bundle(head, "arm").path, "scene.ppm", *options)
    assert (result.status, result.out) == (2, "") and message in result.err


def test_thresholds_on_a_classifier_warn(capfd, bundle, scene):
    result = invoke(capfd, "run", bundle("classifier", "arm").path, scene, "--score", 0.5)
    assert result.status == 0 and "no effect" in result.err
