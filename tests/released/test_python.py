"""The names, keywords and attributes of the release's docs/python.md."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from released.inputs import COLOURS, batch
from released.recorded import assert_holds, expected, in_todays_format

from edgecnn import EdgeCNNError
from edgecnn.export import export_model
from edgecnn.models import create
from edgecnn.runtime import Detection, Model, Prediction, load, nms

pytestmark = pytest.mark.usefixtures("workspace")
RUNS = expected("commands/run")


def assert_as_run(name, **answers):
    (printed,) = RUNS[name]["prints"]
    assert_holds({"image": "scene.png", **answers}, printed, RUNS[name]["tolerance"])


def test_a_classifier_predicts_from_a_path_a_picture_or_an_array():
    model = load(bundle="stored/bundles/classifier-intel", threads=1)
    assert isinstance(model, Model)
    with Image.open("scene.png") as picture:
        for image in ("scene.png", Path("scene.png"), picture, np.asarray(picture)):
            answers = model.predict(image=image)
            assert all(isinstance(answer, Prediction) for answer in answers)
            found = [{"index": a.index, "label": a.label, "score": a.score} for a in answers]
            assert_as_run("classifier-intel", predictions=found)
    assert model.predict("scene.png", top=2) == answers[:2]
    assert len(load(Path("stored/bundles/net-arm"), 1).predict("scene.png")) == 5


def test_a_detector_predicts_within_its_limits():
    model = load("stored/bundles/yolov1-jetson")
    for name, limits in (("yolov1-jetson", {}), ("limits", {"score": 0.77, "iou": 0.0})):
        answers = model.predict("scene.png", **limits)
        assert all(isinstance(answer, Detection) for answer in answers)
        found = [
            {"box": list(a.box), "index": a.index, "label": a.label, "score": a.score}
            for a in answers
        ]
        assert_as_run(name, detections=found)
    assert model.predict("scene.png", top=1) == answers[:1]


def test_a_raw_head_predicts_its_outputs():
    outputs = load("stored/bundles/raw-onnx").predict("scene.png")
    (printed,) = RUNS["raw-onnx"]["prints"]
    assert_holds([x.tolist() for x in outputs], [x["values"] for x in printed["outputs"]], 1e-4)


def test_infer_takes_several_images():
    outputs = load("stored/bundles/raw-onnx").infer(batch().repeat(2, 0))
    assert [output.shape for output in outputs] == [(2, 3, 2, 2), (2, 3)]


def test_nms_gives_the_kept_indices():
    boxes, scores = [(10, 10, 50, 50), (12, 14, 52, 54), (100, 100, 140, 140)], [0.9, 0.8, 0.85]
    assert nms(boxes, scores, 0.5).tolist() == [0, 2]
    assert nms(boxes, scores, 0.5, [0, 1, 0]).tolist() == [0, 2, 1]
    assert nms(boxes=boxes, scores=scores, iou=0.5, classes=[0, 1, 0]).tolist() == [0, 2, 1]


def test_export_model_takes_every_option_of_the_command():
    bundle = export_model(
        model="dynamic.onnx",
        target="panel",
        output="out",
        weights=None,
        precision="int8",
        calib="tints",
        calib_split="extra",
        effort="fast",
        eval="tints",
        split="val",
        max_drop=100,
        allow_float=True,
        devices="stored/devices.yaml",
        input_shape=(1, 3, 12, 20),
        scale=1,
        mean=(100, 110, 120),
        std=(50,),
        bgr=True,
        resize="crop",
        crop_fraction=0.875,
        interpolation="bicubic",
        labels="labels.txt",
        head="classifier",
    )
    manifest = json.loads((bundle.path / "manifest.json").read_bytes())
    printed = in_todays_format(expected("commands/export")["every-option"]["prints"])
    assert_holds({"bundle": str(bundle.path), "bytes": 0, **manifest}, printed)


def test_the_result_of_an_export_can_be_loaded():
    bundle = export_model(
        Path("classifier.onnx"), "onnx", Path("out"), labels=list(COLOURS), std=[1]
    )
    assert load(bundle).predict("scene.png")[0].label == "red"


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: load("absent"),
        lambda: load("tints"),
        lambda: load("stored/bundles/raw-onnx").predict("broken.png"),
        lambda: load("stored/bundles/raw-onnx").infer(np.zeros((1, 3, 5, 5))),
        lambda: nms([(0, 0, 1, 1)], [1], 2),
        lambda: export_model("classifier.onnx", "absent"),
        lambda: create("absent"),
    ],
    ids=["absent", "no-bundle", "picture", "batch", "iou", "target", "model"],
)
def test_a_users_mistake_is_an_edgecnn_error(mistake):
    with pytest.raises(EdgeCNNError):
        mistake()


def test_warnings_go_to_the_edgecnn_logger(caplog):
    export_model("classifier.onnx", "arm", effort="fast", std=[1])  # with no images
    warned = {record.name for record in caplog.records if record.levelname == "WARNING"}
    assert "edgecnn" in {name.partition(".")[0] for name in warned}
