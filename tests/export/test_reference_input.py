"""A bundle holds nothing of the user's, and a board's check loses nothing by that."""

import json
import shutil
from pathlib import Path

import boards
import numpy as np
import pytest
from cli_runner import invoke
from onnx_models import Net
from published import export_published
from released.recorded import STORED

from edgecnn.board.agent.store import Store
from edgecnn.core.images import read_image
from edgecnn.export import export_model
from edgecnn.runtime.preprocess import preprocess
from edgecnn.verification.board import findings


def likeness(bundle, samples):
    stored = bundle.manifest.input.decode(bundle.reference()[0])
    return max(abs(np.corrcoef(stored.ravel(), np.ravel(x))[0, 1]) for x in samples)


def notices_lost_scores(bundle, index, scores):
    stored = [
        t.decode(y)[None]
        for t, y in zip(bundle.manifest.outputs, bundle.reference()[1], strict=True)
    ]
    lost = [y.copy() for y in stored]
    lost[index][scores] = 0
    assert not any(x.wrong for x in findings(bundle.manifest, stored, stored))
    return any(x.wrong for x in findings(bundle.manifest, stored, lost))


@pytest.mark.parametrize("target", ["arm", "intel", "onnx"])
def test_the_reference_is_none_of_the_users_pictures(model, pictures, target):
    bundle = export_model(model, target, calib=pictures, effort="fast")
    spec = bundle.manifest.preprocessing
    assert likeness(bundle, [preprocess(read_image(f), spec) for f in pictures.iterdir()]) < 0.7
    assert not bundle.manifest.holds_user_sample


@pytest.mark.parametrize("count", [1, 5, 40])
def test_the_reference_is_none_of_the_users_arrays(tmp_path, count):
    net, samples = Net((1, 200)), np.random.default_rng(1).normal(50, 9, (count, 200))
    np.save(tmp_path / "x.npy", samples)
    file = net.save(tmp_path / "net.onnx", net.dense("x", 4))
    bundle = export_model(file, "onnx", tmp_path / "out", calib=tmp_path / "x.npy")
    assert likeness(bundle, samples) < 0.3
    assert bundle.reference()[0].mean() == pytest.approx(50, abs=5)


def test_the_reference_excites_scores_that_generated_pictures_leave_at_zero(tmp_path, pictures):
    net = Net((1, 3, 16, 16))
    redness = np.reshape([12.0, -12, -12], (1, 3, 1, 1)) * np.ones((4, 4)) / 16
    y = net.Sigmoid(net.Conv("x", redness, np.array([-7.0]), strides=[4, 4]))
    file = net.save(tmp_path / "net.onnx", y)
    bundle = export_model(file, "onnx", tmp_path / "out", calib=pictures)
    assert bundle.reference()[1][0].max() > 0.5 and notices_lost_scores(bundle, 0, ...)


@pytest.mark.slow
def test_a_face_detector_finds_a_face_in_its_reference(tmp_path):
    bundle, _ = export_published("ultraface_rfb320", "arm", tmp_path, 20, effort="fast")
    assert notices_lost_scores(bundle, 0, (..., 1))


def test_inspect_tells_of_an_older_bundles_picture(capfd, bundle):
    holding = 0
    for folder in (STORED / "bundles").iterdir():
        real = not json.loads((folder / "manifest.json").read_bytes())["verification"]["generated"]
        assert ("one of the calibration images" in invoke(capfd, "inspect", folder).out) == real
        holding += real
    assert holding and "private data" not in invoke(capfd, "inspect", bundle("arm")).out


@pytest.mark.slow
def test_an_older_bundles_picture_does_not_stay_on_a_board(capfd, model, pictures, lab):
    pi, folder = lab.add("board", boards.old_python()), Path("net-arm")
    export_model(model, "arm", calib=pictures, effort="fast")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format": 2, "c_head": None}))
    assert invoke(capfd, "bench", folder, "--host", "board", "--duration", 0.05).status == 0
    assert not list(pi.store.rglob("reference_input.bin"))


def test_a_board_drops_what_a_killed_job_left(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    running = Store().scratch()
    left = shutil.copytree(running, running.with_name(".scratch-killed"))
    (left / "input0").write_bytes(b"a picture")
    Store().sweep()
    assert (running.exists(), left.exists()) == (True, False)
