"""What makes an int8 file fast: bytes as its input, bands, dense layers as convolutions. And what
happens if it is not."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest
from cli_runner import invoke
from onnx_models import Net, run, snr

from edgecnn.backends import backend_for
from edgecnn.backends.onnx.dead_channels import without_dead_channels
from edgecnn.board.spec import Precision, Preprocessing, Tensor
from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.effort import EFFORTS
from edgecnn.calibration.fake_quantisation import fake_quantised
from edgecnn.devices import find_device
from edgecnn.export import export_model, speed
from edgecnn.export.pixels import pixel_input
from edgecnn.frontend.importer import import_graph
from edgecnn.graph.execute import Executor
from edgecnn.passes.bands import in_bands, stretches
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import Preprocessor, preprocess

PIXELS = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "options", "dtype"),
    [
        ("intel", {}, "uint8"),
        ("jetson", {"precision": "int8"}, "uint8"),
        ("jetson-xavier-jp4", {"precision": "int8"}, "float32"),
        ("jetson", {}, "float32"),
        ("intel", {"interpolation": "darknet"}, "float32"),
    ],
)
def test_int8_takes_a_pictures_own_bytes(model, pictures, target, options, dtype):
    normalisation = {"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.25, 0.3), "bgr": True}
    bundle = export_model(model, target, calib=pictures, effort="fast", **normalisation, **options)
    tensor, x = bundle.manifest.input, preprocess(PIXELS, bundle.manifest.preprocessing)
    assert (tensor.dtype, tensor.channels_last) == (dtype, dtype == "uint8")
    assert ("EDGECNN_UINT8" in (bundle.path / "model.h").read_text()) == (dtype == "uint8")
    [logits] = load(bundle).infer(x)
    assert snr(run(model, x)[0], logits) > 25
    assert load(bundle).predict(PIXELS)[0].index == logits.argmax()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("interpolation", ["nearest", "bicubic", "opencv-linear", "area"])
def test_the_bytes_are_the_levels_of_the_float_input(bundle, channels, interpolation):
    ends = {"mean": (0.4, 0.5, 0.6)[:channels], "std": (0.2,), "interpolation": interpolation}
    spec = Preprocessing(21, 19, channels, "letterbox", bgr=True, **ends)
    manifest = load(bundle("intel"))._manifest
    tensor = pixel_input(replace(manifest, preprocessing=spec, input=Tensor("x", spec.shape)))
    levels = preprocess(PIXELS, replace(spec, scale=1, mean=(0,), std=(1,))).transpose(0, 2, 3, 1)
    assert np.array_equal(Preprocessor(spec, tensor)(PIXELS), levels)
    assert np.array_equal(tensor.encode(preprocess(PIXELS, spec)), levels)


def test_bands_keep_the_function_and_part_the_large_channels_from_the_rest():
    net = Net()
    x = net.conv("x", 32, 1)
    x = net.conv(net.Mul(x, net.Sigmoid(x)), 32, group=32, strides=[2, 2])
    gate = net.Sigmoid(net.conv(net.Relu(net.conv(net.GlobalAveragePool(x), 4, 1)), 32, 1))
    model = net.model(net.conv(net.Mul(x, gate), 8, 1))
    graph, _ = import_graph(ir.from_proto(model), net.input_shape)
    [name] = stretches(graph)
    banded = in_bands(graph, {name: np.where(np.arange(32) % 4, 2.0, 50.0)})
    first, *_ = (banded.constants[n.inputs[1]] for n in banded.layers())
    assert np.array_equal(first, graph.constants[graph.layers()[0].inputs[1]][::4])
    assert len(banded.layers()) == len(graph.layers()) + 2
    given = np.float32(np.random.default_rng(0).normal(size=net.input_shape))
    np.testing.assert_allclose(Executor(banded)(given)[0], run(model, given)[0], atol=1e-5)
    assert len(in_bands(graph, {name: np.ones(32)}).nodes) == len(graph.nodes)
    assert not stretches(graph.ending_at({"y": graph.layers()[1].output}))  # whose order counts


@pytest.mark.slow
def test_dense_layers_between_transposes_are_right_as_convolutions(tmp_path, pictures):
    net = Net((1, 3, 16, 16))
    tokens = net.Reshape(net.conv("x", 32, strides=[4, 4]), [1, 32, 16])
    x = net.Transpose(tokens, perm=[0, 2, 1])
    for bias in (0.1, 0.0):
        y = net.Add(net.MatMul(net.Transpose(x, perm=[0, 2, 1]), net.weight(16, 16)), [bias] * 16)
        x = net.Add(net.Transpose(y, perm=[0, 2, 1]), x)
    file = net.save(tmp_path / "net.onnx", net.dense(x, 10))
    manifest = export_model(
        file, "intel-avx2", tmp_path / "out", calib=pictures, effort="fast"
    ).manifest
    counts = {op.name: op.count for op in manifest.operators}
    assert (counts["Convolution"], counts["MatMul"]) == (3, 1)
    assert manifest.verification.outputs[0].snr_db > 26.5


@pytest.mark.parametrize(("paired", "left"), [(False, 8), (True, 12)])
def test_dead_channels_leave_a_qdq_graph_and_change_nothing(paired, left):
    net, kinds = (
        Net(),
        np.array(list("aaffccia" * 2 + "cfafcfcf")),
    )  # alive, faint, constant, ignored
    weight = (
        net.weight(24, 3, 1, 1) * np.where(np.isin(kinds, ["f", "c"]), 1e-7, 1)[:, None, None, None]
    )
    x = net.Relu(net.Conv("x", weight, np.where(kinds == "f", -0.5, 0.5)))
    x = net.Relu(net.Conv(x, net.weight(24, 1, 1, 1), np.full(24, 0.3), group=24))
    y = net.Conv(x, net.weight(4, 24, 1, 1) * (kinds != "i")[:, None, None])
    graph, _ = import_graph(ir.from_proto(net.model(y)), net.input_shape)
    form = backend_for(find_device("intel"), Precision.INT8).form(graph)
    images = list(np.float32(net.rng.normal(size=(4, *net.input_shape))))
    whole = form.graph, Calibrator(form, images, EFFORTS["fast"], list).quantise()
    narrow = without_dead_channels(*whole, 4, paired)
    assert [narrow[0].shapes[n.output][1] for n in narrow[0].layers()] == [left, left, 4]
    before, after = (fake_quantised(*each)(3 * images[0])[0] for each in (whole, narrow))
    np.testing.assert_allclose(after, before, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "fp32_s", "precision"),
    [
        (("--target", "intel"), 0.005, "fp32"),
        (("--target", "intel"), 0.0095, "int8"),
        (("--target", "intel", "--precision", "int8"), 0.005, "int8"),
        (("--target", "arm"), 0.005, "int8"),  # which this machine says nothing about
    ],
)
def test_no_default_file_is_slower_than_fp32(model, monkeypatch, capfd, options, fp32_s, precision):
    monkeypatch.setattr(speed, "brief_medians", lambda calls: [fp32_s, 0.01])
    monkeypatch.setattr("edgecnn.board.machine.Machine.is_arm", False)
    done = invoke(capfd, "export", model, *options, "--effort", "fast", "--json")
    assert done.json["precision"] == precision
    assert ("has only 0.50× the speed of fp32" in done.err) == (precision == "fp32")
    assert (model.parent / f"net-{options[1]}").is_dir()
