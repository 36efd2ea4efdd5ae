"""Old opsets and the files that ONNX Runtime's optimiser saves, against ONNX Runtime itself."""

import json

import needs
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import Net, snr

from edgecnn import EdgeCNNError
from edgecnn.frontend.importer import import_graph
from edgecnn.frontend.onnx_file import onnx_source
from edgecnn.graph.execute import Executor
from edgecnn.graph.operators.foreign import foreign_nodes

MS = {"domain": "com.microsoft"}


def assert_imports(file, shape=None):
    source = onnx_source(file, shape and {"": shape})
    graph, objections = import_graph(source.to_onnx(), source.shape)
    assert not objections
    assert not foreign_nodes(graph)
    image = np.random.default_rng(0).normal(size=source.shape).astype(np.float32)
    for expected, actual in zip(source.run(image), Executor(graph)(image), strict=True):
        assert expected.shape == actual.shape
        assert snr(expected, actual) > 80


def flattened_by_its_shape(net, x):
    """Imports only if shapes are inferred through all that comes before."""
    batch = net.Gather(net.Shape(x), np.array([0]))
    return net.Reshape(x, net.Concat(batch, np.array([-1]), axis=0))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("opset", [7, 8, 9, 10])
def test_an_old_opset(opset, mode, tmp_path):
    net = Net(opset=opset)
    x = net.Clip(net.conv("x", 4), min=-0.5, max=1.0)
    x = net.Pad(x, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=0.25)
    scales = [1.0, 1.0, 3.0, 2.0]
    if opset < 9:
        x = net.Upsample(x, scales=scales, mode=mode)
    else:
        x = (net.Upsample if opset == 9 else net.Resize)(x, np.array(scales), mode=mode)
    if opset < 10:
        x = net.Slice(x, starts=[1], ends=[-2], axes=[2])
    y = flattened_by_its_shape(net, net.Softmax(x, axis=2))
    assert_imports(net.save(tmp_path / "net.onnx", y))


def test_an_old_resize_that_shrinks(tmp_path):
    net = Net(opset=10)
    y = net.Resize(net.conv("x", 4), np.array([1, 1, 0.75, 0.6]))
    assert_imports(net.save(tmp_path / "net.onnx", y))


def test_an_old_opset_with_external_data(tmp_path):
    net = Net(opset=9)
    model = onnx.shape_inference.infer_shapes(net.model(net.conv("x", 40)))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    assert_imports(tmp_path / "net.onnx")


def test_an_opset_that_nothing_runs_is_refused(tmp_path):
    net = Net(opset=6)
    with pytest.raises(EdgeCNNError, match=r"has opset 6\. Export it with one from 7"):
        onnx_source(net.save(tmp_path / "net.onnx", net.Relu("x")), None)


@pytest.mark.parametrize("opset", [9, 13])
@pytest.mark.parametrize(
    ("activation", "settings"),
    [
        *((name, None) for name in (None, "Relu", "Sigmoid", "Tanh")),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 1.5]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_a_fused_convolution(activation, settings, opset, tmp_path):
    net = Net(opset=opset)
    attrs = {"activation": activation, "activation_params": settings, "pads": [1] * 4, **MS}
    x = net.FusedConv("x", net.weight(4, 3, 3, 3), **attrs)
    x = net.FusedConv(x, net.weight(4, 2, 3, 3), net.rng.normal(size=4), x, group=2, **attrs)
    assert_imports(net.save(tmp_path / "net.onnx", flattened_by_its_shape(net, x)))


def vector(net):
    return net.rng.normal(size=10)


KIN = {
    "gemm": lambda n, x: n.FusedGemm(
        n.Flatten(x, axis=3), n.weight(10, 10), vector(n), transB=1, alpha=0.5,
        activation="HardSigmoid", activation_alpha=0.3, activation_beta=0.4, **MS,
    ),
    "matmul": lambda n, x: n.FusedMatMul(x, n.Relu(x), transA=1, alpha=0.25, **MS),
    "matmul by a constant": lambda n, x: n.FusedMatMul(x, n.weight(6, 10), transB=1, **MS),
    "matmul over batches": lambda n, x: n.FusedMatMul(
        x, n.Relu(x), transBatchA=1, transBatchB=1, transB=1, **MS
    ),
    "gelu": lambda n, x: n.Gelu(x, **MS),
    "bias gelu": lambda n, x: n.BiasGelu(x, vector(n), **MS),
    "fast gelu": lambda n, x: n.FastGelu(x, vector(n), **MS),
    "quick gelu": lambda n, x: n.QuickGelu(x, **MS),
    "silu": lambda n, x: n.QuickGelu(x, alpha=1.0, **MS),
    "layer norm": lambda n, x: n.LayerNormalization(x, vector(n), vector(n), epsilon=0.01),
    "layer norm of two axes": lambda n, x: n.LayerNormalization(x, n.weight(12, 10), axis=2),
    "rms norm": lambda n, x: n.SimplifiedLayerNormalization(x, vector(n)),
    "skip layer norm": lambda n, x: n.SkipLayerNormalization(
        rows := n.Reshape(x, np.array([1, -1, 10])), n.Relu(rows), *(vector(n) for _ in "abc"), **MS
    ),
}  # fmt: skip


@pytest.mark.parametrize("opset", [9, 13, 18])
@pytest.mark.parametrize("name", KIN)
def test_the_optimisers_other_operators(name, opset, tmp_path):
    net = Net(opset=opset)
    x = net.FusedConv("x", net.weight(4, 3, 1, 1), **MS)
    onnx.save(net.model(flattened_by_its_shape(net, KIN[name](net, x))), tmp_path / "net.onnx")
    assert_imports(tmp_path / "net.onnx")


def test_a_file_that_the_optimiser_saved(tmp_path):
    net = Net()
    x = net.conv(net.Relu(net.conv("x", 8)), 8)
    y = net.Relu(net.dense(net.Mul(x, net.Sigmoid(x)), 5))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(saved := tmp_path / "saved.onnx")
    onnxruntime.InferenceSession(net.save(tmp_path / "net.onnx", y), options)
    assert {"FusedConv", "FusedGemm"} <= {node.op_type for node in onnx.load(saved).graph.node}
    assert_imports(saved)


def test_a_file_laid_out_for_one_processor_is_refused(tmp_path):
    net = Net()
    onnx.save(net.model(net.ReorderInput("x", domain="com.microsoft.nchwc")), tmp_path / "a.onnx")
    with pytest.raises(EdgeCNNError, match=r"NCHWc.*ORT_ENABLE_EXTENDED"):
        assert_imports(tmp_path / "a.onnx")


@pytest.mark.parametrize(
    "name", ["mnist_cntk", "ultraface_rfb320", "retinaface_640", "openseeface_landmarks"]
)
def test_other_peoples_files(name):
    folder = needs.data("models")
    [entry] = (e for e in json.loads((folder / "index.json").read_text()) if name in e["file"])
    assert_imports(folder / entry["file"], tuple(entry["preprocess"]["shape"]))
