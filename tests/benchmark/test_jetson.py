"""Jetsons over SSH. There is no GPU, so TensorRT and trtexec are stand-ins."""

import signal
import subprocess
import sys
from pathlib import Path

import boards
import pytest
from cli_runner import invoke
from loopback import wait_for

from edgecnn.board.bundle import open_bundle

# What `import tensorrt` finds on the board.
_TENSORRT = """
import ctypes, pathlib, pytest, tensorrt_stand_in
module = tensorrt_stand_in.install(pytest.MonkeyPatch())
load, build = ctypes.CDLL, module.Builder.build_serialized_network
ctypes.CDLL = lambda name, **more: module.driver if "libcuda" in str(name) else load(name, **more)
def logged(*arguments):
    with pathlib.Path.home().joinpath("builds").open("a") as log:
        log.write("build\\n")
    return build(*arguments)
module.Builder.build_serialized_network = logged
"""


@pytest.fixture
def nano(lab):
    """JetPack 4 has Python 3.6."""
    python = boards._folder("python3.6") / "bin" / "python"
    board = lab.add("nano", [python])
    board.add_program("trtexec", [python, Path(__file__).with_name("trtexec_stand_in.py")])
    return board


def builds(board):
    return (board.home / "builds").read_text().splitlines()


def macs(result):
    return [layer["macs"] for layer in result["layers"] if layer["macs"]]


def test_the_engine_is_built_once_on_the_board_and_checked(capfd, bundle, lab, tmp_path):
    (tmp_path / "tensorrt.py").write_text(_TENSORRT)
    path = f"PYTHONPATH={tmp_path}:{Path(boards.__file__).parent}"
    orin = lab.add("orin", ["env", path, sys.executable])
    words = ("--host", "orin", "--duration", 0.05, "--threads", "1,2", "--layers", "--json")
    (result,) = invoke(capfd, "bench", bundle("jetson"), *words).json["results"]
    assert list(result["runtime"].values()) == ["tensorrt", "10.3.0", "Orin (sm_87)", "fp16", None]
    assert result["reference_snr_db"] > 40
    assert macs(result) == [layer.macs for layer in open_bundle(bundle("jetson")).manifest.layers]
    assert [layer["ms"] for layer in result["layers"] if layer["macs"]] == [1, 1, 1]
    assert len(builds(orin)) == 1


def test_jetpack_4_is_timed_through_trtexec(capfd, bundle, nano):
    path = bundle("jetson-nano")
    run = invoke(capfd, "bench", path, "--host", "nano", "--duration", 2, "--layers", "--json")
    (result,) = run.json["results"]
    assert "the outputs were not checked" in run.err and result["reference_snr_db"] is None
    assert result["machine"]["python"].startswith("3.6")
    assert list(result["runtime"].values())[:3] == ["trtexec", "8.2.1", "NVIDIA Tegra X1"]
    assert (result["first_ms"], result["samples_ms"]) == (50, [10] * 201)
    assert macs(result) == [layer.macs for layer in open_bundle(path).manifest.layers]
    assert "--workspace=1024 --fp16" in builds(nano)[0]

    second = invoke(capfd, "bench", path, path, "--host", "nano", "--json").json["results"][1]
    assert (len(second["rounds"]), second["comparison"]["verdict"]) == (6, "no difference")
    assert len(builds(nano)) == 1
    (engine,) = nano.store.with_name("engines").iterdir()
    engine.write_bytes(b"damaged")
    assert invoke(capfd, "bench", path, "--host", "nano").status == 0
    assert len(builds(nano)) == 2


def test_what_jetpack_4_cannot_do_is_said(capfd, bundle, nano, tmp_path):
    (checkup,) = invoke(capfd, "doctor", "--host", "nano", "--json").json["machines"]
    assert checkup["runtimes"][0]["version"] == "8.2.1"
    assert checkup["targets"][0] in ("jetson-nano", "jetson-tx2")
    (tmp_path / "photo.png").touch()
    run = invoke(capfd, "run", bundle("jetson-nano"), tmp_path / "photo.png", "--host", "nano")
    assert run.status == 1 and "JetPack 4 is too old" in run.err
    run = invoke(capfd, "bench", bundle("arm"), "--host", "nano")
    assert run.status == 1 and "needs 3.8 or later" in run.err
    (nano.home / "refuse").touch()
    run = invoke(capfd, "bench", bundle("jetson-nano"), "--host", "nano")
    assert run.status == 1 and "Failed to parse onnx file" in run.err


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
