"""Equalising through activations that a factor cannot pass."""

import numpy as np
import onnx_ir as ir
import pytest
from onnx_models import Net, run, snr
from pictures import picture_folder

from edgecnn.backends import backend_for
from edgecnn.board.spec import Precision
from edgecnn.calibration.observers import observe, saturations
from edgecnn.core.images import read_image
from edgecnn.devices import find_device
from edgecnn.export import export_model
from edgecnn.export.convert import Imported
from edgecnn.export.source import open_source
from edgecnn.frontend.importer import import_graph
from edgecnn.graph.execute import Executor
from edgecnn.passes.gains import add_gains, split_products
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

SHAPE = (1, 3, 12, 10)
ACTIVATIONS = {
    "silu": lambda net, x: net.Mul(x, net.Sigmoid(x)),
    "hard-swish": lambda net, x: net.HardSwish(x),
    "spelled out": lambda net, x: net.Div(net.Mul(x, net.Clip(net.Add(x, 3.0), 0.0, 6.0)), 6.0),
    "scaled and shifted": lambda net, x: net.Add(net.Mul(net.HardSwish(x), 0.7), 0.2),
}


def uneven_layer(activation):
    """One channel is a hundred times the others."""
    net, gains = Net(), np.where(np.arange(8) == 2, 100.0, 1.0).reshape(-1, 1, 1, 1)
    x = ACTIVATIONS[activation](net, net.Conv("x", abs(net.weight(8, 3, 3, 3)) * gains / 2))
    return net, x, gains


def uneven(activation, path):
    """The large channel matters no more than the others."""
    net, x, gains = uneven_layer(activation)
    squeezed = net.Conv(net.GlobalAveragePool(x), net.weight(8, 8, 1, 1) / gains.swapaxes(0, 1))
    x = net.Mul(x, net.Sigmoid(squeezed))
    return net.save(path, net.Conv(x, net.weight(6, 8, 1, 1) / gains.swapaxes(0, 1)))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return picture_folder(tmp_path_factory.mktemp("pictures"), 40, SHAPE[2:])


@pytest.mark.parametrize("target", ["arm", "intel", "jetson"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_opening_the_gates_keeps_the_function(activation, target, tmp_path):
    file, device = uneven(activation, tmp_path / "net.onnx"), find_device(target)
    backend = backend_for(device, Precision.INT8)
    graph = Imported.of(open_source(str(file), None, None), backend).for_target()
    nodes, image = len(graph.nodes), np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    graph = (split_products if backend.rounds_before_activations else add_gains)(graph)
    assert len(graph.nodes) > nodes
    assert snr(run(str(file), image), Executor(graph)(image)) > 100


@pytest.mark.parametrize(("target", "least"), [("arm", 37), ("intel", 45.5), ("jetson", 41)])
@pytest.mark.parametrize("activation", ["silu", "spelled out"])
def test_a_large_channel_behind_a_gate_costs_little(activation, target, least, pictures, tmp_path):
    file = uneven(activation, tmp_path / "net.onnx")
    bundle = export_model(file, target, tmp_path / "out", calib=pictures, precision="int8")
    spec, model = bundle.manifest.preprocessing, load(bundle, 1)
    images = [preprocess(read_image(picture), spec) for picture in sorted(pictures.iterdir())]
    assert snr([run(str(file), x) for x in images], list(map(model.infer, images))) > least


def test_gates_that_gain_nothing_keep_their_fewer_operators(pictures, tmp_path):
    net = Net()
    file = net.save(tmp_path / "net.onnx", net.HardSwish(net.conv("x", 8)))
    operators = export_model(file, "arm", tmp_path / "out", calib=pictures).manifest.operators
    assert {op.name for op in operators} == {"CONV_2D", "ADD", "MUL"}


def test_of_two_gates_only_the_one_that_needs_a_gain_gets_it(pictures, tmp_path):
    net, x, gains = uneven_layer("hard-swish")
    x = net.Conv(x, net.weight(6, 8, 1, 1) / gains.swapaxes(0, 1))
    faint = net.Conv(net.HardSwish(net.conv("x", 8, pads=[0] * 4)), net.weight(6, 8, 1, 1) / 100)
    file = net.save(tmp_path / "net.onnx", net.Add(x, faint))
    operators = export_model(file, "arm", tmp_path / "out", calib=pictures).manifest.operators
    assert [op.count for op in operators if op.name == "DEPTHWISE_CONV_2D"] == [1]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda net, x: net.Sigmoid(x), (-6.24, 6.24)),
        (lambda net, x: net.HardSigmoid(x), (-2.5, 2.5)),
        (lambda net, x: net.HardSwish(x), (-3, np.inf)),
        (ACTIVATIONS["silu"], (-6.24, np.inf)),
    ],
)
def test_a_tensor_needs_no_range_where_its_reader_is_flat(function, expected):
    net = Net()
    model = net.model(function(net, net.conv("x", 8)))
    graph, _ = import_graph(ir.from_proto(model), SHAPE)
    image = np.random.default_rng(0).normal(0, 9, SHAPE).astype(np.float32)
    name = graph.nodes[0].output
    found = saturations(graph, observe(graph, {name: ()}, [image], ""))
    assert found[name] == pytest.approx(expected, abs=0.05)
