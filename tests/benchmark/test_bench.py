"""`edgecnn bench` on this machine. Nothing here depends on how fast that is."""

import csv
import importlib.util
import json
import platform
import shutil

import numpy as np
import pytest
from cli_runner import invoke
from quick import quick_p50

from edgecnn.benchmark import storage
from edgecnn.board.bundle import open_bundle
from edgecnn.core.files import sha256

QUICK = ("--duration", 0.05, "--threads", 1)
no_tensorrt = pytest.mark.skipif(bool(importlib.util.find_spec("tensorrt")), reason="has TensorRT")


@pytest.mark.slow
def test_each_runtime_with_its_layers(capfd, bundle, tmp_path):
    paths = [bundle(target) for target in ("intel", "onnx", "arm")]
    files = tmp_path / "new" / "result.json", tmp_path / "result.csv"
    run = invoke(
        capfd, "bench", *paths, *QUICK, "--layers", "--json", "-o", files[0], "-o", files[1]
    )
    document = run.json
    assert (document["format"], document["kind"], document["failures"]) == (1, "bench", [])
    assert json.loads(files[0].read_text()) == document
    intel, onnx, arm = results = document["results"]
    for path, result in zip(paths, results, strict=True):
        samples = result["samples_ms"]
        assert len(samples) == sum(result["rounds"])
        for percent in (50, 90, 99):
            assert result[f"p{percent}_ms"] == pytest.approx(np.percentile(samples, percent))
        assert result["p50_interval"][0] <= result["p50_ms"] <= result["p50_interval"][1]
        assert result["load_ms"] > 0 and result["first_ms"] > 0 and result["warm_up_calls"] >= 3
        assert 10e6 < result["peak_memory_bytes"] < 250e6  # this process, with torch, has more
        assert (result["bundle"], result["runtime"]["threads"]) == (str(path), 1)
        assert (result["machine"]["host"], result["machine"]["name"]) == (None, platform.node())
        assert "no pre- or post-processing" in result["includes"]
    assert [result["runtime"]["precision"] for result in results] == ["int8", "fp32", "int8"]
    assert intel["comparison"] is None and arm["comparison"]["baseline"] == str(paths[0])
    for path, result in zip(paths, (intel, onnx, arm), strict=True):
        found = {layer["name"]: layer["macs"] for layer in result["layers"] if layer["macs"]}
        assert found == {layer.name: layer.macs for layer in open_bundle(path).manifest.layers}
        assert sum(layer["ms"] for layer in result["layers"]) > 0
    lines = list(csv.DictReader(files[1].read_text().splitlines()))
    assert [float(line["p50_ms"]) for line in lines] == pytest.approx(
        [result["p50_ms"] for result in results], rel=1e-5
    )
    assert storage.load(files[0]).results[2].samples_ms == tuple(arm["samples_ms"])


def test_a_sweep_compares_with_the_first_count(capfd, bundle):
    run = invoke(capfd, "bench", bundle("arm"), "--threads", "1, 2,1", "--duration", 0.05)
    assert run.status == 0
    assert "2 threads takes" in run.out and f"{bundle('arm')} --threads 1: " in run.out
    assert run.out.count(", 1 thread ") == 2  # once in each table


@pytest.mark.parametrize(("budget", "status"), [(1e-6, 1), (1e6, 0)])
def test_the_budget_sets_the_status_and_the_results_still_come(capfd, bundle, budget, status):
    run = invoke(capfd, "bench", bundle("arm"), *QUICK, "--budget", budget, "--json")
    assert (run.status, "over the budget" in run.err) == (status, bool(status))
    assert len(json.loads(run.out)["results"]) == 1


@no_tensorrt
def test_a_stand_in_is_never_timed_and_the_others_still_are(capfd, bundle):
    alone = invoke(capfd, "bench", bundle("jetson"), "--json")
    assert (alone.status, list(json.loads(alone.out))) == (1, ["error"])
    assert "never for its speed" in alone.err and "--host" in alone.err
    run = invoke(capfd, "bench", bundle("jetson"), bundle("arm"), *QUICK, "--json")
    assert run.status == 1
    assert [result["target"] for result in json.loads(run.out)["results"]] == ["arm"]
    jetson, arm = quick_p50([bundle("jetson"), bundle("arm")], threads=1, seconds=0.02)
    assert jetson is None and arm > 0


def test_a_cpu_is_not_timed_in_place_of_an_npu(capfd, bundle):
    import openvino

    if "NPU" in openvino.Core().available_devices:
        pytest.skip("has an NPU")
    run = invoke(capfd, "bench", bundle("intel-npu"))
    assert (run.status, run.out) == (1, "") and "no NPU" in run.err


@pytest.mark.parametrize("wrong", [lambda x: x[:, ::-1], np.zeros_like])
def test_wrong_outputs_are_not_timed(capfd, bundle, tmp_path, wrong):
    folder = shutil.copytree(bundle("arm"), tmp_path / "copy")
    file = folder / "reference_output_0.bin"
    file.write_bytes(wrong(open_bundle(folder).reference()[1][0]).tobytes())
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"][file.name] = sha256(file)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    run = invoke(capfd, "bench", folder)
    assert (run.status, run.out) == (1, "") and "gives the wrong" in run.err


def test_modules_in_the_current_folder_are_not_imported(capfd, bundle, tmp_path, monkeypatch):
    path = bundle("arm")
    for name in ("numpy", "json", "queue", "statistics"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user')")
    monkeypatch.chdir(tmp_path)
    assert invoke(capfd, "bench", path, *QUICK).status == 0


@pytest.mark.parametrize(
    "words",
    [
        ("--threads", "0"),
        ("--threads", "two"),
        ("--threads", ","),
        ("--duration", "0"),
        ("--duration", "inf"),
        ("--budget", "nan"),
        ("-o", "result.txt"),
        ("-o", "manifest.json"),
        ("-o", f"{__file__}/result.json"),
        ("no-such-bundle",),
    ],
)
def test_wrong_usage_is_told_before_any_work(capfd, bundle, words):
    run = invoke(capfd, "bench", bundle("arm"), *words)
    assert (run.status, run.out) == (2, "") and "Error: " in run.err
