"""What was checked on opening is what runs. tests/native/test_opening.py has the same for C."""

import functools
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import tensorrt_stand_in
from cli_runner import invoke
from overwriting import NANO_BUNDLES, OVERWRITES, exported, with_reference
from released.recorded import STORED

from edgecnn import EdgeCNNError
from edgecnn.board.bundle import Bundle, open_bundle, read_manifest
from edgecnn.board.engine import open_engine
from edgecnn.board.manifest import Operator, OutputCheck
from edgecnn.board.spec import Part, Precision, Tensor
from edgecnn.runtime import load
from edgecnn.runtime.opening import check_outputs

TARGETS = ("arm", "intel", "onnx", "jetson", "jetson-orin-dla", "cortex-m4")
PIXELS = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)


@pytest.fixture(scope="module")
def weekly(tmp_path_factory):
    return functools.cache(functools.partial(exported, tmp_path_factory.mktemp("weekly")))


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    if request.param == "jetson":  # the DLA's bundle runs in ONNX Runtime, as on a workstation
        tensorrt_stand_in.install(monkeypatch)
    if request.param == "cortex-m4":
        pytest.importorskip("tflite_micro")
    return request.param


def overwrite(command, old, new):
    subprocess.run(command, shell=True, check=True, env=os.environ | {"OLD": old, "NEW": new})


def test_an_open_bundle_may_be_overwritten(weekly, target, tmp_path):
    old, new = weekly(target, 0), weekly(target, 1)
    expected = load(old).predict(PIXELS)
    assert expected != load(new).predict(PIXELS)
    for number, command in enumerate(OVERWRITES):
        model = load(live := shutil.copytree(old, tmp_path / str(number)))
        overwrite(command, live, new)
        assert model.predict(PIXELS) == expected


def test_a_copy_that_arrives_while_it_opens_is_refused(weekly, target, tmp_path):
    for number, command in enumerate(OVERWRITES):
        bundle = open_bundle(live := shutil.copytree(weekly(target, 0), tmp_path / str(number)))
        overwrite(command, live, weekly(target, 1))
        for use in (bundle.reference, functools.partial(open_engine, bundle, stand_in=True)):
            with pytest.raises(EdgeCNNError, match=r"(damaged|missing).*a copy is under way"):
                use()


def test_pictures_in_an_array_are_preprocessed(capfd, weekly, tmp_path):
    np.save(tmp_path / "pixels.npy", PIXELS[None])
    [found] = invoke(capfd, "run", weekly("onnx", 0), tmp_path / "pixels.npy", "--json").json
    expected = [each.score for each in load(weekly("onnx", 0)).predict(PIXELS)]
    assert [each["score"] for each in found["predictions"]] == pytest.approx(expected)


def test_a_runtime_that_gives_other_outputs_is_refused(capfd, weekly, target, tmp_path, pictures):
    path = with_reference(weekly(target, 0), tmp_path / "b", lambda y: y[:, ::-1])
    with pytest.raises(EdgeCNNError, match=r"gives the wrong '.*' for the reference input"):
        load(path)
    run = invoke(capfd, "run", path, pictures / "100.png")
    assert (run.status, run.out) == (1, "") and "gives the wrong" in run.err


@pytest.mark.parametrize(("name", "operator"), [("clip", "Clip"), ("pad", "Pad")])
def test_an_old_bundle_that_a_nano_misreads_is_refused(capfd, monkeypatch, name, operator):
    trt, said = tensorrt_stand_in.install(monkeypatch), f"fp16 constants of its {operator}"
    with pytest.raises(EdgeCNNError, match=f"TensorRT 8.2, .*{said}. Export '{name}' again"):
        load(NANO_BUNDLES / name)
    for command in ("build", "bench", "inspect"):
        run = invoke(capfd, command, NANO_BUNDLES / name)
        assert run.status == 1 and said in " ".join(run.err.split())
    assert not trt.builds


def test_an_old_bundle_that_a_nano_reads_rightly_opens():
    assert len(load(NANO_BUNDLES / "reflect").predict(PIXELS)) == 4


def agrees(stored, found, precision, *parts, operators=(), snr_db=25.0, max_error=1e-3):
    """For a model with that one output, and the export's figures for each of its parts."""
    manifest = read_manifest(folder := STORED / "bundles/raw-onnx")
    checks = (OutputCheck("y", snr_db, snr_db, max_error),) * max(len(parts), 1)
    manifest = replace(
        manifest,
        precision=Precision(precision),
        outputs=(Tensor("y", stored.shape, stored.dtype.name, channel_axis=1, parts=parts),),
        verification=replace(manifest.verification, outputs=checks),
        operators=tuple(Operator(name, precision, 1) for name in operators),
    )
    try:
        check_outputs(Bundle(folder, manifest), [stored], [found.astype(stored.dtype)])
    except EdgeCNNError as error:
        assert "gives the wrong 'y'" in str(error)
        return False
    return True


@pytest.mark.parametrize(
    ("precision", "at_export", "needed"),
    [("fp32", 120, 40), ("fp16", 60, 20), ("int8", 30, 9), ("int8", 16, 4), ("int8", 6, 1)],
)
def test_the_noise_that_each_precision_may_have(precision, at_export, needed):
    y, noise = np.random.default_rng(0).normal(size=(2, 1, 4000)).astype("f4")
    for decibels, right in ((needed + 0.5, True), (needed - 0.5, False)):
        assert agrees(y, y + noise * 10 ** (-decibels / 20), precision, snr_db=at_export) == right
    for wrong in (0 * y, np.where(y > 3, np.nan, y)):
        assert not agrees(y, wrong, precision, snr_db=at_export)


def test_a_faint_output_may_have_the_noise_of_the_export():
    y, noise = np.float32([[0.3, -0.2, 0.1]]), np.float32([[0.1, 0.1, -0.1]])
    assert agrees(y, y + noise, "int8", max_error=0.1)
    assert not agrees(y, y + noise, "int8", max_error=0.01)


def test_lost_scores_show_beside_large_boxes():
    parts = Part(((0, 4, 1),)), Part(((4, 7, 1),), scores=True)
    y = np.random.default_rng(0).uniform(0, 640, (1, 7, 100)).astype("f4")
    y[:, 4:] /= 64000
    lost = y * np.float32([1, 1, 1, 1, 0, 0, 0])[:, None]
    assert agrees(y, lost, "int8", *parts)  # there was nothing to find
    y[0, 5, 17] = 0.9
    assert not agrees(y, lost, "int8", *parts)


def test_one_wrong_channel_shows():
    y = np.random.default_rng(0).normal(size=(1, 200, 64)).astype("f4")
    found = y * (np.arange(200) != 7)[:, None]
    assert agrees(y, found, "fp16", snr_db=60)
    assert not agrees(y, found, "fp16", Part(((0, 200, 1),)), snr_db=60)


def test_near_ties_may_fall_either_way():
    rng = np.random.default_rng(0)
    rows, classes = rng.uniform(0, 640, (1, 300, 4)).astype("f4"), rng.integers(0, 21, (1, 900))
    swapped, flipped = rows[:, ::-1], np.where(rng.random(900) < 0.1, 0, classes)
    assert agrees(rows, swapped, "fp32", operators=["TOPK_V2"], snr_db=120)
    assert not agrees(rows, swapped, "fp32", snr_db=120)
    assert not agrees(rows, 0 * rows, "fp32", operators=["TopK"], snr_db=120)
    assert agrees(classes, flipped, "fp32", snr_db=150)
    assert not agrees(classes, classes[:, ::-1], "fp32", snr_db=150)
    assert agrees(np.float32(classes), flipped, "fp32", operators=["ArgMax"], snr_db=150)
