"""Jetsons over SSH. There is no GPU, so TensorRT and trtexec are stand-ins."""

import json
import shutil
import signal
import subprocess
import sys

import boards
import pytest
from cli_runner import invoke
from loopback import wait_for
from overwriting import NANO_BUNDLES

from edgecnn.board.bundle import open_bundle


@pytest.fixture
def nano(lab):
    return boards.jetpack(lab, "nano", 4)


def builds(board):
    return (board.home / "builds").read_text().splitlines()


def macs(result):
    return [layer["macs"] for layer in result["layers"] if layer["macs"]]


@pytest.mark.parametrize(("jetpack", "version"), [(5, "8.5.2.2"), (6, "10.3.0")])
def test_the_engine_is_built_once_on_the_board_and_checked(capfd, bundle, lab, jetpack, version):
    orin = boards.jetpack(lab, "orin", jetpack, version)
    words = ("--host", "orin", "--duration", 0.05, "--threads", "1,2", "--layers", "--json")
    (result,) = invoke(capfd, "bench", bundle("jetson"), *words).json["results"]
    assert list(result["runtime"].values()) == ["tensorrt", version, "Orin (sm_87)", "fp16", None]
    assert result["reference_snr_db"] > 40
    assert macs(result) == [layer.macs for layer in open_bundle(bundle("jetson")).manifest.layers]
    assert [layer["ms"] for layer in result["layers"] if layer["macs"]] == [1, 1, 1]
    assert len(builds(orin)) == 1


@pytest.mark.slow
def test_jetpack_4_is_timed_through_trtexec(capfd, bundle, nano):
    path = bundle("jetson-nano")
    run = invoke(capfd, "bench", path, "--host", "nano", "--duration", 2, "--layers", "--json")
    (result,) = run.json["results"]
    assert result["reference_snr_db"] > 90
    assert result["machine"]["python"].startswith("3.6")
    assert list(result["runtime"].values())[:3] == ["trtexec", "8.2.1", "NVIDIA Tegra X1"]
    assert (result["first_ms"], result["samples_ms"]) == (50, [10] * 201)
    assert macs(result) == [layer.macs for layer in open_bundle(path).manifest.layers]
    assert "--workspace=1024 --fp16" in builds(nano)[0] and "--timingCacheFile" in builds(nano)[0]

    second = invoke(capfd, "bench", path, path, "--host", "nano", "--json").json["results"][1]
    assert (len(second["rounds"]), second["comparison"]["verdict"]) == (6, "no difference")
    assert len(builds(nano)) == 1
    (engine,) = nano.store.with_name("engines").glob("*.engine")
    engine.write_bytes(b"damaged")
    assert invoke(capfd, "bench", path, "--host", "nano").status == 0
    assert len(builds(nano)) == 2


def test_trtexec_11_times_the_transfers_too_and_has_no_dla(capfd, bundle, nano):
    (nano.home / "version").write_text("110100")
    run = invoke(capfd, "bench", bundle("jetson"), "--host", "nano", "--duration", 1, "--json")
    (result,) = run.json["results"]
    assert (result["runtime"]["version"], set(result["samples_ms"])) == ("11.1.0", {10})
    run = invoke(capfd, "bench", bundle("jetson-orin-dla"), "--host", "nano")
    assert run.status == 1 and "TensorRT 11 cannot build a DLA bundle" in run.err


def test_no_graph_that_jetpack_4_misreads_is_built_there(capfd, nano, tmp_path):
    later = shutil.copytree(NANO_BUNDLES / "clip", tmp_path / "later")
    manifest = json.loads((later / "manifest.json").read_bytes())
    manifest["target"] |= {"name": "jetson", "version": "10.3"}  # for which the graph is right
    (later / "manifest.json").write_text(json.dumps(manifest))
    for path, version in ((NANO_BUNDLES / "clip", "8.2"), (later, "8.2.1")):
        run = invoke(capfd, "bench", path, "--host", "nano")
        assert run.status == 1 and f"TensorRT {version}, which misreads" in run.err
    assert not (nano.home / "builds").exists()
    assert invoke(capfd, "bench", NANO_BUNDLES / "reflect", "--host", "nano").status == 0


def test_what_jetpack_4_cannot_do_is_said(capfd, bundle, nano):
    (checkup,) = invoke(capfd, "doctor", "--host", "nano", "--json").json["machines"]
    assert checkup["runtimes"][0]["version"] == "8.2.1"
    assert checkup["targets"][0] in ("jetson-nano", "jetson-tx2")
    run = invoke(capfd, "bench", bundle("arm"), "--host", "nano")
    assert run.status == 1 and "needs 3.8 or later" in run.err
    (nano.home / "refuse").touch()
    run = invoke(capfd, "bench", bundle("jetson-nano"), "--host", "nano")
    assert run.status == 1 and "Failed to parse onnx file" in run.err


def test_jetpack_4_answers_through_trtexec(capfd, bundle, nano, pictures):
    words = ("run", bundle("jetson-nano"), pictures / "100.png", "--json")
    here, there = (invoke(capfd, *words, *more).json[0] for more in ((), ("--host", "nano")))
    for ours, theirs in zip(here["predictions"], there["predictions"], strict=True):
        assert theirs == ours | {"score": pytest.approx(ours["score"], rel=1e-4)}
    (nano.home / "faulty").write_text("Relu")
    run = invoke(capfd, "bench", bundle("jetson-xavier-jp4"), bundle("jetson"), "--host", "nano")
    assert run.status == 1 and "gives the wrong" in run.err


def test_a_tensorrt_that_fails_to_import_is_not_called_missing(capfd, bundle, lab):
    orin = boards.jetpack(lab, "orin", 6, "10.3.0")
    fault = "libnvdla_compiler.so: cannot open shared object file: No such file or directory"
    (orin.folder / "tensorrt.py").write_text(f"raise ImportError({fault!r})")
    [checkup] = invoke(capfd, "doctor", "--host", "orin", "--json").json["machines"]
    for said in (
        checkup["runtimes"][0]["advice"],
        invoke(capfd, "bench", bundle("jetson"), "--host", "orin").err,
    ):
        assert "nvidia-l4t-dla-compiler" in said and "not installed" not in said


def test_ctrl_c_ends_a_build(bundle, nano):
    (nano.home / "hang").touch()
    command = [sys.executable, "-m", "edgecnn", "bench", bundle("jetson-nano"), "--host", "nano"]
    with subprocess.Popen(command) as process:
        try:
            wait_for((nano.home / "builds").exists)
        finally:
            process.send_signal(signal.SIGINT)
        process.wait(20)
    wait_for(lambda: not nano.running, 10)
    assert not list(nano.store.glob(".scratch*"))
