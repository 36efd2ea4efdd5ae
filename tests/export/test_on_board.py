"""`export --host` and the self-test, over SSH. TensorRT and trtexec are stand-ins."""

import json
from pathlib import Path

import boards
import numpy as np
import pytest
from cli_runner import invoke
from onnx_models import Net, run, snr

from edgecnn import EdgeCNNError
from edgecnn.board.bundle import open_bundle
from edgecnn.export import export_model
from edgecnn.runtime import load

pytestmark = pytest.mark.slow

# For a board's sitecustomize.py: its TFLite gets each int8 tanh wrong.
_WRONG_TANH = """
import tflite_runtime.interpreter as module
class Interpreter(module.Interpreter):
    def get_tensor(self, index):
        types = {t["index"]: t["dtype"].__name__ for t in self.get_tensor_details()}
        steps = {(op["op_name"], types[op["outputs"][0]]) for op in self._get_ops_details()}
        return super().get_tensor(index) // (1 + (("TANH", "int8") in steps))
module.Interpreter = Interpreter
"""


@pytest.fixture
def deep(model):
    net = Net((1, 3, 16, 16))
    x = net.Relu(net.conv("x", 8, name="first"), name="early")
    x = net.Tanh(net.Add(net.conv(x, 8, name="second"), x, name="sum"), name="bend")
    x = net.Relu(net.conv(x, 8, name="third", strides=[2, 2]), name="late")
    return net.save(Path("deep.onnx"), net.dense(x, 10))


def exported(capfd, file, target, pictures, *more):
    words = ("--calib", pictures, "--effort", "fast", "--host", "board", "-o", "out", *more)
    return invoke(capfd, "export", file, "--target", target, *words)


def test_the_boards_own_runtime_is_judged_and_timed(capfd, deep, lab, pictures):
    pi = lab.add("board", boards.old_python())
    result = exported(capfd, deep, "rpi4", pictures)
    assert result.status == 0 and "p50" in result.out, result.err
    found = open_bundle("out").manifest.verification
    assert found.runtime == "tflite-runtime 2.14.0 (CPU)" and found.outputs[0].snr_db > 25
    assert (found.board.machine.host, found.board.machine.python[:3]) == ("board", "3.8")
    assert 0 < found.board.p50_ms <= found.board.p90_ms and found.board.kept == ()
    assert len(list(pi.store.iterdir())) == 1 and not pi.running  # only our code stays


@pytest.mark.parametrize(("times", "paired"), [((1.0, 0.99), True), ((1.0, 0.9), False)])
def test_the_stem_takes_the_form_that_is_faster_there(
    capfd, lab, pictures, monkeypatch, tmp_path, times, paired
):
    lab.add("board", boards.old_python())
    timed = "edgecnn.remote.engine.RemoteEngine.latencies_of_all"
    monkeypatch.setattr(timed, lambda *_: [[each] for each in times])
    monkeypatch.chdir(tmp_path)
    net = Net((1, 3, 16, 16))
    file = net.save(Path("stem.onnx"), net.conv("x", 8, strides=[2, 2]))
    assert exported(capfd, file, "rpi4", pictures).status == 0
    assert ("RESHAPE" in {op.name for op in open_bundle("out").manifest.operators}) == paired


def test_a_board_without_the_runtime_fails_before_the_model_is_read(model, lab):
    lab.add("board", boards.old_python())
    with pytest.raises(EdgeCNNError, match="board: openvino is not installed"):
        export_model("missing.onnx", "intel", host="board")


def test_int8_that_is_wrong_only_there_stays_in_float(capfd, deep, lab, pictures, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(_WRONG_TANH)
    lab.add("board", ["env", f"PYTHONPATH={tmp_path}", *boards.old_python()])
    result = exported(capfd, deep, "arm", pictures)
    assert result.status == 0 and "'bend'" in result.err, result.err
    manifest = open_bundle("out").manifest
    assert manifest.verification.board.kept == ("second", "sum", "bend")
    assert {("TANH", "fp32", 1), ("CONV_2D", "int8", 2)} <= {
        (each.name, each.precision, each.count) for each in manifest.operators
    }
    x = np.random.default_rng(0).random((1, 3, 16, 16), np.float32)
    assert snr(run(str(deep), x), load("out").infer(x)) > 20


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_through_trtexec_a_wrong_layer_is_pinned(capfd, deep, lab, pictures, precision):
    board = boards.jetpack(lab, "board", 5)
    (board.home / "version").write_text("8502")
    (board.home / "faulty").write_text("late/")
    result = exported(capfd, deep, "jetson-xavier-nx", pictures, "--precision", precision, "--json")
    found = result.json["verification"]
    assert found["runtime"].startswith("trtexec 8.5.2") and found["board"]["p50_ms"] == 10
    assert "late" in found["board"]["kept"] and "early" not in found["board"]["kept"]
    assert "late/Relu:fp32" in result.json["trtexec"]


def test_jetpack_4_cannot_pin_so_the_layer_is_named(capfd, deep, lab, pictures):
    (boards.jetpack(lab, "board", 4).home / "faulty").write_text("early/")
    result = exported(capfd, deep, "jetson-nano", pictures)
    assert result.status == 1 and not Path("out").exists()
    assert "wrong on board" in result.err and "'early'" in result.err and "late" not in result.err


def test_a_dla_gets_its_scales_under_the_boards_own_version(capfd, deep, lab, pictures):
    board = boards.jetpack(lab, "board", 5)
    (board.home / "version").write_text("8502")
    assert exported(capfd, deep, "jetson-orin-dla", pictures).status == 0
    line, heading = (board.home / "builds").read_text().splitlines()
    assert "--int8 --fp16 --useDLACore=0 --allowGPUFallback" in line
    assert heading == "TRT-8502-EntropyCalibration2"


def test_the_self_test_passes_on_a_sound_board(capfd, model, lab):
    lab.add("nuc", boards.old_python("intel"))
    printed = invoke(capfd, "doctor", "--host", "nuc", "--self-test", "--json").json
    assert printed == json.loads(Path("edgecnn-self-test.json").read_text())
    checks = printed["machines"][0]["self_test"]
    assert {each["precision"] for each in checks} == {"int8", "fp16", "fp32"}
    assert len(checks) == 12 and min(each["snr_db"] for each in checks) > 25


def test_the_self_test_names_what_a_board_gets_wrong(capfd, model, lab):
    Path("devices.yaml").write_text("devices: {jetson-orin-jp5: {precisions: [fp16]}}")
    board = boards.jetpack(lab, "board", 4)
    (board.home / "version").write_text("8502")
    (board.home / "faulty").write_text("residual/")
    result = invoke(capfd, "doctor", "--host", "board", "--self-test", "-o", "report.json")
    checks = json.loads(Path("report.json").read_text())["machines"][0]["self_test"]
    assert result.status == 1 and "FAILED" in result.out
    assert [each["model"] for each in checks if each["error"]] == ["residual"]
