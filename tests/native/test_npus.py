"""TFLite's external delegates, with a real one, and the C runner on a Rockchip stand-in."""

import os
import shutil
import sys
from pathlib import Path

import needs
import numpy as np
import pytest
from c_runner import NO_RUNTIME, RUNTIME_FAILED, check_runner, start
from cli_runner import invoke
from onnx_models import Net

from edgecnn import EdgeCNNError
from edgecnn.backends.imx.operators import ACCEPTED
from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import Preprocessor

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


@pytest.fixture
def library(run, tmp_path):
    def build(source, name, *flags):
        file = tmp_path / name
        run(needs.program("cc"), "-shared", "-fPIC", *flags, HERE / source, "-lm", "-o", file)
        return file

    return build


@pytest.fixture
def gated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = Net((1, 3, 16, 16))
    x = net.Sigmoid(net.conv(net.Sigmoid(net.conv("x", 8)), 8))
    return net.save(tmp_path / "net.onnx", net.dense(x, 10))


def test_a_delegate_in_python_and_in_c(gated, library, sanitised, tmp_path, monkeypatch, capfd):
    library("sigmoid_delegate.c", "libsigmoid.so")
    options = ("--target", "arm", "--effort", "fast", "--head", "classifier", "-o", "out")
    done = invoke(capfd, "export", gated, *options, "--delegate", "libsigmoid.so")
    assert "libsigmoid.so, which takes 2 of 6 operators" in " ".join(done.out.split())
    monkeypatch.setenv("DELEGATE_LOG", str(log := tmp_path / "log"))
    model = load("out")
    log.write_text("")
    model.predict(PIXELS)
    assert log.read_text() == "xx"
    log.write_text("")
    done = start([sanitised / "runner"], "out", PIXELS, tmp_path)
    assert "2 of 6" in done.stderr and len(log.read_text()) >= 4
    check_runner([sanitised / "runner"], "out", PIXELS, tmp_path, 0.01)
    [timing] = invoke(capfd, "bench", "out", "--duration", 0.05, "--json").json["results"]
    assert "2 of 6" in timing["runtime"]["device"]


def test_a_delegate_that_is_missing_or_wrong(gated, library, sanitised, tmp_path):
    bundle = export_model(gated, "arm", "out", effort="fast", head="classifier")
    for given, fault, status in (
        (tmp_path / "absent.so", "No such file", NO_RUNTIME),
        (library("rknn_stand_in.c", "other.so"), "no external delegate", NO_RUNTIME),
        (library("sigmoid_delegate.c", "idle.so", "-DNO_DEVICE"), "no device", NO_RUNTIME),
        (library("sigmoid_delegate.c", "wrong.so", "-DWRONG"), "reference", RUNTIME_FAILED),
    ):
        with pytest.raises(EdgeCNNError, match=fault):
            load(bundle, delegate=given)
        done = start([sanitised / "runner"], bundle, PIXELS, tmp_path, EDGECNN_DELEGATE=str(given))
        assert fault in done.stderr and done.returncode == status
    with pytest.raises(EdgeCNNError, match="is for TFLite"):
        export_model(gated, "intel", delegate="libsigmoid.so")


def test_an_imx_board(gated, library, lab, tmp_path, pictures, capfd):
    options = ("--target", "imx93", "--head", "classifier", "--calib", pictures, "--effort", "fast")
    assert "not here and so not verified" in invoke(capfd, "export", gated, *options).out
    assert "libethosu_delegate.so' cannot be loaded" in invoke(capfd, "bench", "net-imx93").err
    (tmp_path / "lib").mkdir()
    shutil.move(library("sigmoid_delegate.c", "libethosu_delegate.so"), tmp_path / "lib")
    lab.add("nxp", ["env", f"LD_LIBRARY_PATH={tmp_path / 'lib'}", sys.executable])
    manifest = invoke(capfd, "export", gated, *options, "--host", "nxp", "--json").json
    assert "takes 2 of 6 operators" in manifest["verification"]["runtime"]
    assert {
        (op["precision"], op["name"] in ACCEPTED["ethos-u65"]) for op in manifest["operators"]
    } == {("int8", True)}


def test_an_operator_that_one_npu_lacks(tmp_path):
    net = Net(opset=13)
    file = net.save(tmp_path / "net.onnx", net.ReduceMax(net.conv("x", 4), axes=[2, 3]))
    export_model(file, "imx8mp", tmp_path / "out", effort="fast", head="raw")
    with pytest.raises(EdgeCNNError, match="needs REDUCE_MAX"):
        export_model(file, "imx93", tmp_path / "out", effort="fast", head="raw")


def test_the_runner_on_a_rockchip_stand_in(gated, library, sanitised, tmp_path, monkeypatch):
    needs.rockchip_toolkit(monkeypatch)
    bundle = export_model(gated, "rk3588", "out", effort="fast", head="classifier")
    header = os.environ.get("EDGECNN_TEST_RKNN")
    library("rknn_stand_in.c", "librknnrt.so", *(("-DWITH_HEADER", "-I", header) if header else ()))
    monkeypatch.setenv("RKNN_INPUT", "seen")
    monkeypatch.setenv("RKNN_OUTPUT", "out/reference_output_0.bin")
    there = {"EDGECNN_RUNTIME_PATH": str(tmp_path)}
    done = start([sanitised / "runner"], bundle, PIXELS, tmp_path, **there)
    assert float(done.stdout.split()[0]) == bundle.reference()[1][0].argmax(), done.stderr
    stored = Preprocessor(bundle.manifest.preprocessing, bundle.manifest.input)(PIXELS)
    assert Path("seen").read_bytes() == bytes([3, 1]) + stored.tobytes()  # uint8, channels last
    done = start([sanitised / "runner"], bundle, PIXELS, tmp_path, **there, RKNN_OTHER_CHIP="1")
    assert done.returncode == RUNTIME_FAILED and "names the board's chip" in done.stderr
    assert start([sanitised / "runner"], bundle, PIXELS, tmp_path).returncode == NO_RUNTIME
