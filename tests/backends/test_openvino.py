import os
import platform
import subprocess
import sys

import boards
import numpy as np
import openvino
import pytest
from onnx_models import Net, run, snr

from edgecnn.board.bundle import open_bundle
from edgecnn.board.engine import open_engine
from edgecnn.export import export_model
from edgecnn.runtime import load


def constants(bundle, kind):
    model = openvino.Core().read_model(bundle.model_files[0])
    found = (op for op in model.get_ops() if op.get_type_name() == "Constant")
    return [op.data.copy() for op in found if op.get_element_type() == kind and op.data.size > 50]


def test_fp32_is_really_fp32(model):
    bundle = export_model(model, "intel", precision="fp32")
    image = np.random.default_rng(0).normal(size=(1, 3, 16, 16)).astype(np.float32)
    np.testing.assert_allclose(load(bundle).infer(image)[0], run(model, image)[0], atol=1e-4)
    assert not constants(bundle, openvino.Type.f16)


def test_fp16_halves_the_weights(model):
    assert len(constants(export_model(model, "intel", precision="fp16"), openvino.Type.f16)) == 3


def test_every_layer_runs_in_int8(model):
    assert open_engine(export_model(model, "intel")).observed().precision == "int8"


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_without_vnni_no_pair_of_products_can_saturate(model, effort):
    weights = constants(export_model(model, "intel-avx2", effort=effort), openvino.Type.i8)
    assert len(weights) == 3
    assert all(2 * 255 * abs(np.int32(weight)).max() <= 32767 for weight in weights)
    general = constants(export_model(model, "intel", effort=effort), openvino.Type.i8)
    assert max(weight.max() for weight in general) == 127


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 saturates")
@pytest.mark.parametrize("target", ["intel", "intel-npu"])
def test_a_workstation_that_saturates_gets_7_bit_weights(tmp_path, target):
    net = Net()
    bright = net.Relu(net.Add(net.conv("x", 32), np.float32(8)))
    model = net.save(tmp_path / "net.onnx", net.Conv(bright, 1 + net.weight(8, 32, 1, 1) / 10))
    command = ["export", model, "--target", target, "--effort", "fast", "-o", tmp_path / "out"]
    done = subprocess.run(
        [sys.executable, "-m", "edgecnn", *command],
        env={**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "7-bit weights" in done.stderr
    bundle = open_bundle(tmp_path / "out")
    assert max(abs(weight).max() for weight in constants(bundle, openvino.Type.i8)) == 63
    [check] = bundle.manifest.verification.outputs  # its dB leave out the output's large offset
    assert check.snr_db > check.simulated_snr_db - 0.2 > 16


@pytest.mark.parametrize("size", [3e-12, 1e-20])
def test_channels_that_weight_decay_has_all_but_killed(tmp_path, size):
    net, sizes = Net(), np.float32([1] * 5 + [size, 10 * size, size / 10])
    rows, biases = sizes.reshape(-1, 1, 1, 1), np.where(sizes < 1, size, 0.1)
    x = net.LeakyRelu(net.conv("x", 8), alpha=0.1)
    x = net.LeakyRelu(net.Conv(x, net.weight(8, 8, 1, 1) * rows, biases), alpha=0.1)
    x = net.Conv(x, net.weight(8, 1, 3, 3) * rows, biases, group=8)
    y = net.Conv(x, net.weight(4, 8, 1, 1) * sizes.reshape(1, -1, 1, 1))
    bundle = export_model(net.save(tmp_path / "net.onnx", y), "intel", tmp_path / "out")
    assert bundle.manifest.verification.outputs[0].snr_db > 28


@pytest.mark.parametrize("axes", [[2, 3], [1]])
def test_a_maximum_before_a_layer(tmp_path, axes):
    net = Net(opset=13)
    peak = net.ReduceMax(net.conv("x", 8), axes=axes)
    bundle = export_model(
        net.save(tmp_path / "net.onnx", net.conv(peak, 6, 1)), "intel", tmp_path / "out"
    )
    assert bundle.manifest.verification.outputs[0].snr_db > 20


def test_the_runtimes_of_an_old_python_take_new_bundles(model, tmp_path):
    wanted = [("intel", "int8"), ("intel", "fp16"), ("onnx", "fp32"), ("jetson", "fp16")]
    bundles = [export_model(model, t, precision=p, effort="fast") for t, p in wanted]
    results = list(boards.run_references(boards.old_python("intel"), bundles, tmp_path))
    assert [name for name, _, _ in results] == ["openvino"] * 2 + ["onnxruntime"] * 2
    assert min(snr(here[0], there[0]) for _, there, here in results) > 35


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_values_are_not_rounded_again_after_max_pools(tmp_path, effort):
    net = Net()
    x = net.Sub(net.conv("x", 8), np.float32(1))  # its largest magnitudes do not pass the pools
    for _ in range(2):
        x = net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    model = net.save(tmp_path / "net.onnx", net.conv(x, 6, 1))
    bundle = export_model(model, "intel", tmp_path / "out", effort=effort)
    operators = openvino.Core().read_model(bundle.model_files[0]).get_ordered_ops()
    _, *tops = (
        op.input_value(2).get_node().data.item()
        for op in operators
        if op.get_type_name() == "FakeQuantize"
    )
    assert tops == [tops[0]] * 3


@pytest.mark.parametrize("attrs", [{}, {"alpha": 1 / 6}])
def test_a_hard_sigmoid_is_spelled_so_that_openvino_can_fuse_it(attrs, tmp_path):
    net = Net()
    file = net.save(tmp_path / "net.onnx", net.HardSigmoid(net.conv("x", 8), **attrs))
    manifest = export_model(file, "intel", tmp_path / "out", precision="fp32").manifest
    assert "HardSigmoid" not in {op.name for op in manifest.operators}
    assert manifest.verification.outputs[0].snr_db > 100
