"""A stage gives a new graph and leaves its own alone, so that work can start again from there."""

import copy

import numpy as np
import onnx_ir as ir
import pytest
from onnx_models import Net
from random_graphs import random_graph

from edgecnn.backends import backend_for
from edgecnn.board.spec import Precision
from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.effort import EFFORTS
from edgecnn.devices import find_device
from edgecnn.export.convert import COMMON_PASSES, Imported
from edgecnn.frontend.importer import import_graph
from edgecnn.frontend.onnx_file import onnx_source
from edgecnn.passes.gains import add_gains, split_products
from edgecnn.passes.softmax import refine_softmaxes


def contents(graph):
    nodes = [(n.op, n.inputs, n.outputs, repr(n.attrs)) for n in graph.nodes]
    constants = {name: array.tobytes() for name, array in graph.constants.items()}
    return copy.deepcopy((nodes, constants, graph.shapes, graph.outputs))


@pytest.mark.parametrize("target", ["arm", "intel", "jetson"])
@pytest.mark.parametrize("seed", range(6))
def test_no_stage_changes_the_graph_that_it_is_given(seed, target, tmp_path):
    model = ir.load(random_graph(seed, tmp_path / "graph.onnx"))
    graph, _ = import_graph(model, shape := model.graph.inputs[0].shape.numpy())
    backend = backend_for(find_device(target), Precision.INT8)
    images = list(np.random.default_rng(0).random((2, *shape), np.float32))

    gains = split_products if backend.rounds_before_activations else add_gains

    def adapt(graph):
        return refine_softmaxes(graph, images, False)

    def calibrate_and_write(graph):
        calibrator = Calibrator(backend.form(graph), images, EFFORTS["default"], list)
        plan = backend.plan(calibrator.form.graph, calibrator.quantise(), images)
        backend.write(calibrator.form.graph, plan, tmp_path)

    for each in (*COMMON_PASSES, *backend.passes(), adapt, gains, calibrate_and_write):
        before, result = contents(graph), each(graph)
        assert contents(graph) == before, each.__name__
        graph = result


def test_fused_functions_stay_whole_until_a_backend_lacks_them(tmp_path):
    net = Net(opset=20)
    file = net.save(tmp_path / "net.onnx", net.Gelu(net.conv(net.HardSwish("x"), 4)))

    def operators(target):
        backend = backend_for(find_device(target), Precision.FP32)
        imported = Imported.of(onnx_source(file, None), backend)
        assert {node.op for node in imported.graph.nodes} == {"HardSwish", "Conv", "Gelu"}
        return {node.op for node in imported.for_target().nodes}

    assert operators("arm") == {"HardSwish", "Conv", "Gelu"}
    assert operators("jetson") == {"HardSigmoid", "Mul", "Conv", "Div", "Erf", "Add"}
