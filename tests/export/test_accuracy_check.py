"""--max-drop, on a model with one layer that int8 cannot hold."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke
from onnx_models import Net, run
from pictures import picture_folder

from edgecnn.board.spec import Preprocessing
from edgecnn.core.images import read_image
from edgecnn.runtime.preprocess import preprocess


@pytest.fixture
def export(capfd, tmp_path, monkeypatch):
    """`fragile` adds 3000 to every value, and `cancel` takes it off again."""
    monkeypatch.chdir(tmp_path)
    net = Net((1, 3, 8, 8))
    x = net.Relu(net.conv("x", 8, name="stem"))
    x = net.Conv(x, net.weight(8, 8, 1, 1), np.full(8, 3000.0), name="fragile")
    x = net.Conv(x, np.eye(8).reshape(8, 8, 1, 1), np.full(8, -3000.0), name="cancel")
    x = net.Add(x, net.Tanh(net.Erf(net.conv("x", 8, name="side"))))
    x = net.Relu(net.conv(net.Relu(net.conv(x, 8, name="a")), 8, name="b"))
    files = sorted(picture_folder(Path("photos"), 60, (8, 8)).iterdir())
    images = [preprocess(read_image(file), Preprocessing(8, 8)) for file in files]
    x = net.dense(x, 4)
    centre = np.mean([run(net.model(x), image)[0] for image in images], 0)
    net.save("net.onnx", net.Sub(x, centre))
    for file, image in zip(files, images, strict=True):
        folder = Path("data", str(run("net.onnx", image)[0].argmax()))
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    usual = ["net.onnx", "-o", "out", "--std", "1", "--calib", "photos", "--eval", "data"]
    return lambda *more: invoke(capfd, "export", *usual, *more)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["arm --allow-float", "intel", "jetson --precision int8"])
def test_only_the_layers_at_fault_leave_int8(capfd, export, target):
    manifest = export("--target", *target.split(), "--max-drop", 5, "--json").json
    accuracy, mixed = (
        manifest["verification"]["accuracy"],
        manifest["calibration"]["mixed_precision"],
    )
    assert accuracy["source"] == 1
    assert accuracy["exported"] >= 0.95 > mixed["int8_score"]
    assert accuracy["exported"] == invoke(capfd, "eval", "out", "data", "--json").json["top1"]
    assert {"cancel"} <= set(mixed["layers"]) <= {"fragile", "cancel"}
    assert 0 < mixed["mac_share"] < 0.1
    assert (mixed["latency_ratio"] is None) == manifest["verification"]["runtime"].startswith(
        "onnx"
    )
    assert "cancel (full int8 scores" in invoke(capfd, "inspect", "out").out
    if "arm" in target:
        assert {tensor["dtype"] for tensor in (manifest["input"], *manifest["outputs"])} == {"int8"}


def test_arm_leaves_int8_only_when_it_is_allowed_to(export):
    result = export("--target", "arm", "--max-drop", 5)
    assert (result.status, Path("out").exists()) == (1, False)
    assert "falls from 100.00%" in result.err
    assert "add --allow-float" in result.err


def test_a_limit_that_is_met_keeps_everything_in_int8(export):
    manifest = export("--target", "intel", "--max-drop", 100, "--json").json
    assert manifest["calibration"]["mixed_precision"] is None
    assert manifest["verification"]["accuracy"]["exported"] < 0.95


def test_a_limit_that_cannot_be_met_fails(export, monkeypatch):
    from edgecnn.export import mixed_precision

    monkeypatch.setattr(mixed_precision, "mixed_schemes", lambda graph, scheme, sites: [scheme] * 3)
    result = export("--target", "intel", "--max-drop", 5)
    assert (result.status, Path("out").exists()) == (1, False)
    assert "still so with half of the layers in float" in result.err


def test_fp16_is_held_to_the_limit_too(export):
    result = export("--target", "intel", "--precision", "fp16", "--max-drop", 0, "--json")
    assert result.json["verification"]["accuracy"]["images"] == 60


def test_inspect_shows_the_worst_layer_first(capfd, export):
    errors = export("--target", "arm", "--json").json["calibration"]["errors"]
    assert (errors[0]["layer"], errors[0]["activations"] > 0.9) == ("fragile", True)
    assert sum(e["weights"] + e["activations"] for e in errors) == pytest.approx(1, abs=1e-3)
    table = invoke(capfd, "inspect", "out", "--layers").out.partition("share of the error")[2]
    assert table.splitlines()[2].startswith("fragile")
