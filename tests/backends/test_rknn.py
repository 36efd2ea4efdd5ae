"""Rockchip's NPUs: in the real toolkit and its simulator, and on a board with a stand-in."""

import sys
from pathlib import Path

import needs
import numpy as np
import onnx_ir as ir
import pytest
from cli_runner import invoke
from loopback import script
from onnx_models import Net, run, snr

from edgecnn import EdgeCNNError
from edgecnn.backends.rknn import RknnBackend, passes
from edgecnn.backends.rknn.log import Log
from edgecnn.board.engines.rknn.toolkit import INSTALL, VARIABLE, toolkit_python
from edgecnn.calibration.fake_quantisation import fake_quantised
from edgecnn.export import export_model
from edgecnn.frontend.importer import import_graph
from edgecnn.graph.execute import Executor
from edgecnn.runtime import load

slow = pytest.mark.slow
STAND_IN = Path(__file__).parents[1] / "rknnlite_stand_in"
TABLE = """D RKNN: [1:2] Network Layer Information Table
D RKNN: [1:2] 0  InputOperator  INT8  CPU  \\  (1,3,8,8)  0/0/0  0  InputOperator:x
D RKNN: [1:2] 1  ConvRelu  FLOAT16  NPU  (1,3,8,8)  (1,4,8,8)  1/1/1  2  Conv:a/Conv
{}D RKNN: [1:2] Feature Tensor Information Table
"""
ON_THE_CPU = (
    "D RKNN: [1:2] 2  Slice  INT8  CPU  (1,4,8,8)  (1,4,4,4)  0/0/0  2  Slice:b/Slice_2_rs \n"
)


@pytest.fixture
def toolkit(monkeypatch):
    needs.rockchip_toolkit(monkeypatch)


def mobile_detector(path):
    """Each kind of fusion, with a YOLO's first slices, and a channel that only its bias feeds."""
    net = Net((1, 3, 36, 44))
    phases = [net.Slice("x", [r, c], [99, 99], [2, 3], [2, 2]) for c in (0, 1) for r in (0, 1)]
    x = net.conv(net.Concat(*phases, axis=1), 16)
    x = net.Mul(x, net.Sigmoid(x))
    y = net.HardSwish(net.conv(x, 16, group=16))
    squeezed = net.Relu(net.conv(net.GlobalAveragePool(y), 8, 1))
    weight = net.weight(16, 8, 1, 1) * (np.arange(16) > 0).reshape(-1, 1, 1, 1)
    y = net.Mul(y, net.HardSigmoid(net.Conv(squeezed, weight, np.full(16, 1.5))))
    x = net.Add(net.conv(y, 16, 1), x)
    x = net.Concat(x, net.MaxPool(x, kernel_shape=[9, 9], pads=[4] * 4), axis=1)
    x = net.LeakyRelu(net.conv(x, 16, 1))
    scores = net.Sigmoid(net.Reshape(net.conv(x, 1, 1), [1, -1, 1]))
    return net.save(path, net.dense(net.GlobalAveragePool(x), 10), scores)


@slow
def test_the_simulator_computes_what_calibration_did(toolkit, tmp_path, pictures, monkeypatch):
    seen, write, usual = {}, RknnBackend.write, RknnBackend.open
    monkeypatch.setattr(RknnBackend, "write", lambda *a: seen.update(written=a) or write(*a))
    monkeypatch.setattr(RknnBackend, "open", lambda *a: seen.setdefault("engine", usual(*a)))
    file = mobile_detector(tmp_path / "net.onnx")
    bundle = export_model(file, "rk3588", tmp_path / "out", calib=pictures, head="raw")
    manifest, (_, graph, plan, _) = bundle.manifest, seen["written"]
    assert {name for name in manifest.files if "reference" not in name} == {
        *("model.rknn", "model.onnx", "model.h")
    }
    assert (bundle.path / "model.rknn").read_bytes().startswith(b"RKNN")
    assert manifest.verification.runtime.endswith("(simulator)") and not manifest.fallbacks
    assert {op.precision for op in manifest.operators if op.name.startswith("Conv")} == {"int8"}
    x = np.float32(np.random.default_rng(0).integers(0, 256, (1, 3, 36, 44)) / 255)
    ours, exact = fake_quantised(graph, plan.quantisation)(x), run(file, x)
    for index, (theirs, here) in enumerate(zip(seen["engine"].infer(x), load(bundle).infer(x))):  # noqa: B905
        assert snr(exact[index], theirs) > 38
        assert min(snr(ours[index], theirs), snr(ours[index], here)) > 43


@slow
@pytest.mark.parametrize(
    ("target", "precision", "least"),
    [("rk3566", "int8", 30), ("rk3568", "fp16", 55), ("rk3576", "int8", 30)],
)
def test_each_chip(toolkit, model, pictures, capfd, target, precision, least):
    options = ("--target", target, "--precision", precision, "--calib", pictures, "-o", "out")
    text = " ".join(invoke(capfd, "export", model, *options).out.split())
    assert "on the CPU no layer" in text and "and not model.rknn" in text
    assert target[:5].encode() in Path("out/model.rknn").read_bytes()
    manifest = invoke(capfd, "inspect", "out", "--json").json
    assert manifest["verification"]["outputs"][0]["snr_db"] > least
    assert "stands in" in invoke(capfd, "run", "out", next(pictures.iterdir())).err
    assert "Rockchip board" in invoke(capfd, "bench", "out").err


@slow
def test_a_quantised_file_keeps_its_scales(toolkit, tmp_path):
    bundle = export_model(needs.data("models") / "kws_int8.tflite", "rk3588", tmp_path / "out")
    assert bundle.manifest.calibration.effort == "kept"
    assert {op.precision for op in bundle.manifest.operators if op.name == "ConvRelu"} == {"int8"}


@slow
def test_an_error_that_the_compiler_only_logs_is_a_failure(toolkit, model, monkeypatch):
    line = "E RKNN: [1:2] REGTASK: The bit width of field value exceeds the limit"
    script(Path("python"), f"echo '{line}' >&2", f'exec {toolkit_python()} "$@"')
    monkeypatch.setenv(VARIABLE, "python")
    with pytest.raises(EdgeCNNError, match=r"failed on this model: .*bit width"):
        export_model(model, "rk3588", "out", effort="fast")
    assert not Path("out").exists()


def test_the_log():
    remark = "\x1b[1;31mE\x1b[0m RKNN: [1:2] Unkown op target: 0\n"
    said = Log((TABLE.format(ON_THE_CPU) + remark).encode())
    assert said.error is None
    [fallback] = said.fallbacks({"b/Slice": "first", "b/Slice_2": "second"})
    assert (fallback.layer, fallback.reason) == ("second", "Slice")
    assert [(op.name, op.precision) for op in said.operators()] == [
        *(("ConvRelu", "fp16"), ("Slice", "int8"))
    ]
    assert "Unkown" in Log((TABLE.format("") + remark).encode()).error


def test_without_the_toolkit_the_export_and_the_doctor_say_how_to_get_it(model, monkeypatch, capfd):
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setenv("HOME", str(model.parent))
    failed, doctor = invoke(capfd, "export", model, "--target", "rk3588"), invoke(capfd, "doctor")
    manual = (Path(__file__).parents[2] / "docs/targets.md").read_text("utf-8")
    for text in (failed.err, doctor.out, manual):
        assert all(line in text for line in INSTALL) and "RKNN SDK License" in text


@slow
def test_a_python_that_lacks_the_toolkit(model, monkeypatch):
    monkeypatch.setenv(VARIABLE, sys.executable)
    with pytest.raises(EdgeCNNError, match=r"cannot run rknn-toolkit2.*No module named 'rknn'"):
        export_model(model, "rk3588", "out", effort="fast")


@pytest.mark.parametrize("size", [(1, 2), (7, 7), (13, 22), (56, 57)])
def test_the_rewrites_keep_the_function(size):
    net = Net((1, 3, 2 * size[0], 2 * size[1]))
    rows = [net.Slice("x", [r], [999], [2], [2]) for r in (1, 0)]
    phases = [net.Slice(row, [c], [999], [3], [2]) for c in (0, 1) for row in rows]
    x = net.conv(net.Concat(*phases, axis=1), 4)
    turned = net.Tanh(net.Reshape(net.Transpose(net.Relu(x), perm=[0, 2, 3, 1]), [1, -1, 4]))
    model = net.model(net.GlobalAveragePool(x), turned)
    graph, _ = import_graph(ir.from_proto(model), net.input_shape)
    for each in (
        passes.focus_as_convolution,
        passes.means_in_stages,
        passes.functions_before_moves,
    ):
        graph = each(graph)
    kinds = [node.op for node in graph.nodes]
    assert set(kinds) == {"Conv", "Relu", "Tanh", "Transpose", "Reshape"}
    assert kinds.index("Tanh") < kinds.index("Transpose")
    given = np.float32(np.random.default_rng(0).normal(size=net.input_shape))
    for expected, actual in zip(run(model, given), Executor(graph)(given), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_levels_are_joined_before_they_become_a_list():
    net = Net((1, 3, 12, 8))
    levels = (net.conv("x", 6, strides=[n, n]) for n in (1, 2, 4))
    lists = [net.Reshape(net.Transpose(x, perm=[0, 2, 3, 1]), [1, -1, 2]) for x in levels]
    model = net.model(net.Concat(*lists, axis=1))
    graph = passes.levels_joined_as_maps(import_graph(ir.from_proto(model), net.input_shape)[0])
    assert [node.op for node in graph.nodes[-3:]] == ["Concat", "Transpose", "Reshape"]
    given = np.float32(np.random.default_rng(0).normal(size=net.input_shape))
    np.testing.assert_allclose(Executor(graph)(given)[0], run(model, given)[0], atol=1e-5)


@slow
def test_on_a_board_with_a_stand_in(toolkit, lab, model, pictures, capfd):
    board = lab.add("rock", ["env", f"PYTHONPATH={STAND_IN}", sys.executable])
    host, photo = ("--host", "rock"), next(pictures.iterdir())
    options = ("--target", "rk3588", "--calib", pictures, "--effort", "fast", *host)
    exported = invoke(capfd, "export", model, *options, "--json").json
    assert (
        exported["verification"]["runtime"].startswith("rknn") and exported["verification"]["board"]
    )
    here, there = (invoke(capfd, "run", "net-rk3588", photo, "--json", *x).json for x in ((), host))
    assert here == there
    [timing] = invoke(capfd, "bench", "net-rk3588", *host, "--duration", 0.1, "--json").json[
        "results"
    ]
    assert timing["runtime"]["device"] == "NPU" and timing["p50_ms"] > 0
    (board.home / "other-chip").touch()
    assert "made for 'rk3588'" in invoke(capfd, "run", "net-rk3588", photo, *host).err
