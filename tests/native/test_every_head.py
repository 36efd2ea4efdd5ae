"""Each head from an int8 export to `run`, its drawing, `eval` and a C program."""

import functools
import json
from pathlib import Path

import finders
import needs
import numpy as np
import pytest
from c_runner import check_runner, numbers
from cli_runner import invoke
from data_sets import save_text
from finders import BLUE, RED, save_finder, save_mosaics, save_scene
from PIL import Image

from edgecnn import EdgeCNNError
from edgecnn.board.bundle import open_bundle
from edgecnn.core.images import read_image
from edgecnn.export import export_model
from edgecnn.runtime import Instance, Pose, Segment, load
from edgecnn.runtime.answers import Limits
from edgecnn.runtime.coco import mask_of
from edgecnn.runtime.heads import head_of

pytestmark = pytest.mark.filterwarnings("ignore")

HERE = Path(__file__).parent
# Each model's ending, with the head to ask for and the one that it gets.
DETECTORS = {
    "yolov5": ("yolov5", "yolov5"),
    "top_k": ("yolo-end2end", "yolo-end2end"),
    "segment": ("yolo-segment", "yolo-segment"),
    "pose": ("yolo-pose", "yolo-pose"),
    "ssd": ("ssd", "ssd"),
    "nms": (None, "ssd"),
}
SEGMENTERS = dict.fromkeys(("segmentation", "classes"), ("segmentation", "segmentation"))
MODELS = DETECTORS | SEGMENTERS | {"embedding": (None, "embedding")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finders")
    save_mosaics(folder / "mosaics")
    return folder


@pytest.fixture(scope="module")
def scene(folder):
    return save_scene(folder / "data/images/scene.png")


@pytest.fixture(scope="module")
def finder(folder):
    @functools.cache
    def finder(name, target="arm"):
        file = save_finder(getattr(finders, name), folder / f"{name}.onnx")
        labels = None if name == "embedding" else ("red", "blue")
        labels = ("background", *labels) if name == "classes" else labels
        given = {"head": MODELS[name][0], "labels": labels, "calib": folder / "mosaics"}
        output = folder / f"{name}-{target}"
        bundle = export_model(file, target, output, effort="fast", mean=[0], **given)
        assert bundle.manifest.head.kind == MODELS[name][1]
        return bundle.path

    return finder


def covers(mask, box):
    x1, y1, x2, y2 = box
    inside = mask[y1:y2, x1:x2].sum()
    return inside / (mask.sum() + (x2 - x1) * (y2 - y1) - inside) > 0.65


@pytest.mark.parametrize("target", ["arm", pytest.param("intel", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_finds_both_cells(finder, scene, name, target):
    red, blue = load(finder(name, target)).predict(scene)
    assert (red.label, blue.label) == ("red", "blue")
    assert red.box + blue.box == pytest.approx(RED + BLUE, abs=1)
    assert red.score == pytest.approx(0.49 if name == "yolov5" else 0.99, abs=0.015)
    if name == "segment":
        assert type(red) is Instance and covers(red.mask, RED) and covers(blue.mask, BLUE)
    if name == "pose":
        assert type(red) is Pose
        np.testing.assert_allclose(red.keypoints, [(36, 20, 0.99), (46, 30, 0.01)], atol=0.5)


@pytest.mark.parametrize("name", SEGMENTERS)
def test_a_segmenter_gives_each_cell_its_class(capfd, finder, scene, name):
    found = {each.label: each for each in load(finder(name)).predict(scene)}
    assert [type(each) for each in found.values()] == [Segment] * 3
    assert covers(found["red"].mask, RED) and covers(found["blue"].mask, BLUE)
    [entry] = invoke(capfd, "run", finder(name), scene, "--json").json
    for each in entry["segments"]:
        assert np.array_equal(mask_of(each["mask"], (128, 128)), found[each["label"]].mask)


@pytest.mark.parametrize("name", MODELS)
def test_the_answers_are_listed_and_drawn(capfd, finder, scene, tmp_path, name):
    result = invoke(capfd, "run", finder(name), scene, "--draw", tmp_path)
    assert result.status == 0 and ("128" if name == "embedding" else "blue") in result.out
    changed = (read_image(tmp_path / "scene-drawn.png") != read_image(scene)).any(2)
    assert not changed[50:60].any()
    if name == "embedding":
        assert changed[-4:].all()
    else:
        assert changed[88, 104] == (name in ("segment", *SEGMENTERS)) or name == "pose"
        assert changed[80:96, 96:112].any()
        assert changed[84, 100] == (name in ("segment", "pose", *SEGMENTERS))


def coco_file(scene, shift):
    """Its blue object lies that far to the right of the blue cell."""
    objects = []
    for number, (x, y, *_) in enumerate((RED, (BLUE[0] + shift, BLUE[1]))):
        shape = {"bbox": [x, y, 16, 16], "keypoints": [x + 4, y + 4, 2, 0, 0, 0]}
        shape["segmentation"] = [[x, y, x + 16, y, x + 16, y + 16, x, y + 16]]
        objects.append({"image_id": 1, "category_id": 7 + number, **shape})
    document = {
        "images": [{"id": 1, "file_name": scene.name}],
        "categories": [{"id": 8, "name": "blue"}, {"id": 7, "name": "red"}],
        "annotations": objects,
    }
    return save_text(scene.parents[1] / "coco.json", json.dumps(document))


@pytest.mark.parametrize("name", [*DETECTORS, *SEGMENTERS])
def test_eval_scores_what_is_right_and_what_is_not(capfd, finder, scene, name):
    right, half = (
        invoke(capfd, "eval", finder(name), coco_file(scene, shift), "--json").json
        for shift in (0, -40)
    )
    if name in SEGMENTERS:
        assert right["miou"] > 0.8 and half["miou"] == pytest.approx(
            right["miou"] * 2 / 3, abs=0.02
        )
        return
    own = {"segment": ["mask_map"], "pose": ["keypoint_map", "keypoint_map50_95"]}.get(name, [])
    for key in ("map", "map50_95", *own):
        assert (right[key], half[key]) == pytest.approx((1, 0.5), abs=0.06), key


def test_masks_are_a_segmenters_labels(capfd, finder, tmp_path):
    save_scene(tmp_path / "images/a.png")
    (tmp_path / "masks").mkdir()
    mask = np.zeros((128, 128), np.uint8)
    mask[16:32, 32:48], mask[64:] = 1, 255
    Image.fromarray(mask).save(tmp_path / "masks/a.png")
    scored = invoke(capfd, "eval", finder("classes"), tmp_path, "--json").json
    assert scored["miou"] == 1
    assert [each["label"] for each in scored["classes"]] == ["background", "red"]

    Image.fromarray(mask[32:]).save(tmp_path / "masks/a.png")
    assert "its mask is 128×96" in invoke(capfd, "eval", finder("classes"), tmp_path).err


def test_an_embedding_is_scored_by_its_nearest_neighbour(capfd, finder, tmp_path):
    places = {"a/1": (0, 1), "a/2": (0, 1), "b/1": (3, 4), "b/2": (3, 5), "b/3": (0, 6)}
    for name, cells in places.items():
        save_scene(tmp_path / f"{name}.png", *((16 * n, 0, 16 * n + 16, 16) for n in cells))
    assert invoke(capfd, "eval", finder("embedding"), tmp_path, "--json").json["recall_at_1"] == 0.8
    [vector] = load(finder("embedding")).predict(tmp_path / "a/1.png")
    assert vector @ vector == pytest.approx(1)


def test_a_wrong_head_is_told_the_right_one(folder, tmp_path):
    file = save_finder(finders.yolov5, tmp_path / "v5.onnx")
    with pytest.raises(EdgeCNNError, match=r"gives \[1, 64, 7\]. Use `head=yolov5`"):
        export_model(file, "onnx", tmp_path / "out", head="ssd")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["arm", "intel", "onnx"])
@pytest.mark.parametrize("name", MODELS)
def test_the_runner_gets_pythons_answers(finder, sanitised, scene, tmp_path, name, target):
    check_runner([sanitised / "runner"], finder(name, target), read_image(scene)[:120], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_c_program_gets_pythons_answers(finder, build, run, tmp_path, name):
    path, [library] = finder(name), build("native")[0].glob("libedgecnn.a")
    flags = ("-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-o", tmp_path / "answers")
    includes = ("-I", path, "-I", HERE.parents[1] / "native/include")
    run(needs.program("cc"), *flags, *includes, HERE / "answers.c", library)
    printed = run(tmp_path / "answers", *sorted(path.glob("reference_output_*"))).split()

    bundle = open_bundle(path)
    manifest = bundle.manifest
    decode = head_of(manifest.head).decoder(manifest.output_map, manifest.preprocessing, None)
    answers = decode(bundle.reference()[1], (90, 60), Limits())
    expected = numbers(answers)
    assert expected.any() and np.array_equal(np.float32(printed), np.float32(expected))
