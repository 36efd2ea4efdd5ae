"""Exports for a Jetson's DLA. ONNX Runtime computes them, and the builder's calls are stand-ins."""

import numpy as np
import onnx
import pytest
import tensorrt_rtx_builder
import tensorrt_stand_in
from cli_runner import invoke
from onnx_models import Net, run, snr

from edgecnn import EdgeCNNError
from edgecnn.board.bundle import open_bundle
from edgecnn.board.engine import open_engine
from edgecnn.export import export_model
from edgecnn.runtime import load


def dense_twice(net, x):
    return net.Gemm(net.Relu(net.dense(x, 12)), net.weight(5, 12), np.zeros(5), transB=1)


REWRITTEN = {
    "mean": lambda net, x: net.GlobalAveragePool(x),
    "maximum": lambda net, x: net.GlobalMaxPool(net.Slice(x, [0], [20], [3])),
    "pyramid": lambda net, x: net.MaxPool(x, kernel_shape=[13, 13], pads=[6] * 4),
    "hard-swish": lambda net, x: net.Neg(net.HardSwish(x)),
    "upsampling": lambda net, x: net.ConvTranspose(
        x, net.weight(4, 2, 4, 4), strides=[2, 2], pads=[1] * 4, group=2
    ),
    "dense": dense_twice,
}


@pytest.mark.parametrize("name", REWRITTEN)
def test_what_a_dla_lacks_gets_an_equal_form(name, tmp_path):
    net = Net((1, 3, 28, 26))
    file = net.save(tmp_path / "net.onnx", REWRITTEN[name](net, net.conv("x", 4)))
    bundle = export_model(file, "jetson-xavier-dla", tmp_path / "out", precision="fp16", head="raw")
    assert bundle.manifest.fallbacks == ()
    x = np.random.default_rng(0).random(net.input_shape, np.float32)
    assert snr(run(str(file), x), load(bundle).infer(x)) > 110


def test_the_summary_says_what_falls_back_and_why(capfd, model):
    net = Net((1, 3, 32, 32))
    x = net.Erf(net.conv("x", 4, 9, strides=[9, 9], name="stem"), name="bend")
    net.save("odd.onnx", net.conv(net.Relu(net.conv(x, 4)), 4))
    said = invoke(capfd, "export", "odd.onnx", "--target", "jetson-orin-dla", "--effort", "fast")
    assert "stem: its stride is over 8" in said.out and "bend: the DLA has no Erf" in said.out


def test_int8_is_a_float_graph_with_scales_that_the_stand_in_applies(bundle):
    made = open_bundle(bundle("jetson-orin-dla"))
    nodes, scales = onnx.load(made.model_files[0]).graph.node, made.scales()
    assert not [node for node in nodes if "uantize" in node.op_type]
    *inner, last = (node for node in nodes if node.op_type in ("Conv", "Relu", "Add"))
    assert all(scales.keys() >= {node.input[0], *node.output} for node in inner)
    assert last.output[0] not in scales
    assert made.manifest.trtexec.endswith(
        "--int8 --fp16 --useDLACore=0 --allowGPUFallback --calib=calibration.cache"
    )
    lines = (made.path / "calibration.cache").read_text().splitlines()
    assert lines[0] == "TRT-100300-EntropyCalibration2"
    assert lines[1:].count(f"x: {np.array(scales['x'], '>f4').tobytes().hex()}") == 1
    [check] = made.manifest.verification.outputs
    assert check.snr_db == pytest.approx(check.simulated_snr_db, abs=0.5) and check.snr_db > 29
    assert tensorrt_rtx_builder.build(made.model_files[0])


def test_the_builder_is_told_of_the_dla_and_the_scales(monkeypatch, bundle):
    made = open_bundle(bundle("jetson-orin-dla"))
    tensorrt_stand_in.install(monkeypatch, dlas=0)
    with pytest.raises(EdgeCNNError, match="has no DLA"):
        open_engine(made)
    trt = tensorrt_stand_in.install(monkeypatch, "8.5.2.2")
    assert open_engine(made).info.device == "the DLA of Orin (sm_87)"
    [(_, config)] = trt.builds
    assert (config.default_device_type, config.DLA_core) == (trt.DeviceType.DLA, 0)
    assert config.flags == {"TF32", "INT8", "FP16", "GPU_FALLBACK"}
    heading, *lines = config.int8_calibrator.read_calibration_cache().splitlines()
    assert heading == b"TRT-8502-EntropyCalibration2"
    assert lines == (made.path / "calibration.cache").read_bytes().splitlines()[1:]
