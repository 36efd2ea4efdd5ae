"""Taking some of an output's indices, as far upstream as they can part from the rest."""

import numpy as np
import onnx_ir as ir
import pytest
from onnx_models import Net

from edgecnn.frontend.importer import import_graph
from edgecnn.graph.execute import Executor
from edgecnn.passes.cut import Cutter

SHAPE = (1, 3, 12, 10)


def taken(net, y, axis, indices):
    graph, _ = import_graph(ir.from_proto(net.model(y)), SHAPE)
    [end] = graph.outputs.values()
    cutter = Cutter(graph, {end})
    name = cutter.take(end, axis, np.array(indices))
    piece = cutter.graph.ending_at({"piece": name})
    x = np.random.default_rng(0).random(SHAPE, np.float32)
    [whole], [found] = Executor(graph)(x), Executor(piece)(x)
    np.testing.assert_allclose(found, whole.take(indices, axis), atol=1e-5)
    return piece


@pytest.mark.parametrize(
    ("groups", "indices", "rows"),
    [(1, [1, 2, 5], 3), (6, [0, 4], 2), (3, [2, 3], 2), (2, [0, 3], 2), (2, [0, 4], 4)],
)
def test_the_last_layer_makes_only_the_rows_that_are_needed(groups, indices, rows):
    net = Net()
    y = net.Sigmoid(net.Mul(net.conv(net.Relu(net.conv("x", 6)), 6, group=groups), 2.0))
    piece = taken(net, net.Transpose(net.Reshape(y, [1, 6, -1]), perm=[0, 2, 1]), 2, indices)
    assert [piece.shapes[node.output][1] for node in piece.layers()] == [6, rows]


def test_a_part_of_a_concat_needs_none_of_the_others():
    net = Net()
    piece = taken(net, net.Concat(net.conv("x", 4), net.Tanh(net.conv("x", 2)), axis=1), 1, [4, 5])
    assert [node.op for node in piece.nodes] == ["Conv", "Tanh"]


def test_an_operator_that_mixes_the_indices_stays_whole():
    net = Net()
    piece = taken(net, net.Softmax(net.conv("x", 4), axis=1), 1, [0, 1])
    assert [node.op for node in piece.nodes] == ["Conv", "Softmax", "Slice"]
