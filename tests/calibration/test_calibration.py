"""The methods, on graphs small enough to show what each one is for."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest
import torch
from onnx_models import Net, run, snr
from random_graphs import random_graph

from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.effort import EFFORTS
from edgecnn.calibration.fake_quantisation import fake_quantised, real_layer
from edgecnn.calibration.gptq import _gptq
from edgecnn.calibration.scheme import Affine
from edgecnn.data.generated import generated_image
from edgecnn.frontend.importer import import_graph
from edgecnn.graph.channels import FIXED, find_channels, rescale
from edgecnn.graph.execute import Executor
from edgecnn.lowering.scheme import integer_form

IMAGES = [
    np.float32(generated_image(seed, 12, 10).transpose(2, 0, 1)[None] / 255) for seed in range(80)
]
CALIBRATION, TEST = IMAGES[:64], IMAGES[64:]


def calibrated(model, effort):
    graph, _ = import_graph(ir.from_proto(model), (1, 3, 12, 10))
    calibrator = Calibrator(integer_form(graph), CALIBRATION, effort, list)
    return calibrator, calibrator.quantise()


def fidelity(model, effort):
    calibrator, quantisation = calibrated(model, EFFORTS[effort])
    simulate = fake_quantised(calibrator.form.graph, quantisation)
    return snr([run(model, x) for x in TEST], [simulate(x) for x in TEST])


def separable(gains, activation=lambda net, x: net.Relu(x)):
    """Without a bound on the activation, the gains do not change its function."""
    net, column = Net(), np.reshape(gains, (-1, 1, 1, 1))
    x = activation(net, net.Conv("x", net.weight(8, 3, 3, 3) * column, 0.2 * column.ravel()))
    x = activation(net, net.Conv(x, abs(net.weight(8, 1, 3, 3)) / 3, group=8))
    return net.model(net.Conv(x, net.weight(6, 8, 1, 1) / column.reshape(1, -1, 1, 1)))


@pytest.mark.parametrize(
    ("low", "high", "grid", "expected"),
    [
        (-1, 4.1, "asymmetric", (0.02, -78)),
        (2, 5.1, "asymmetric", (0.02, -128)),
        (-1, 2.54, "symmetric", (0.02, 0)),
        (0, 5.1, "asymmetric", (0.02, -128)),
        (-2.54, 1, "symmetric", (0.02, 0)),
    ],
)
def test_a_grid_covers_the_range_and_zero(low, high, grid, expected):
    affine = Affine.covering(low, high, grid)
    assert (affine.scale, affine.zero_point) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(30))
def test_rescaling_channels_never_changes_the_function(seed, tmp_path):
    model = ir.load(random_graph(seed, tmp_path / "graph.onnx"))
    shape = model.graph.inputs[0].shape.numpy()
    graph, _ = import_graph(model, shape)
    random, channels = np.random.default_rng(seed), find_channels(graph)
    factors = np.exp(random.uniform(-2, 2, channels.count)).astype(np.float32)
    factors[FIXED] = 1
    for name in channels.ceilings:
        factors[channels.ids[name]] = 1
    image = random.normal(size=shape).astype(np.float32)
    before = Executor(graph)(image)
    assert min(map(snr, before, Executor(rescale(graph, channels, factors))(image))) > 90


def test_uneven_channels_of_a_depthwise_block_cost_nothing():
    even, uneven = separable(np.ones(8)), separable(np.logspace(0, 2, 8))
    assert fidelity(uneven, "fast") < fidelity(even, "fast") - 12
    assert fidelity(uneven, "default") > fidelity(even, "default") - 1 > fidelity(even, "fast") - 1


def test_faint_channels_are_raised_under_a_relu6_and_its_bound_still_holds():
    model = separable([*np.logspace(-2, 0, 7), 20], lambda net, x: net.Clip(x, 0.0, 6.0))
    calibrator, _ = calibrated(model, EFFORTS["default"])
    assert snr([run(model, x) for x in TEST], list(map(Executor(calibrator.form.graph), TEST))) > 60
    assert fidelity(model, "default") > fidelity(model, "fast") + 15


@pytest.mark.parametrize("bias", [0, -1, 0.5])
def test_dead_channels_do_no_harm(bias):
    def model(dead):
        net, alive = Net(), np.arange(8) < 6
        weight = net.weight(8, 3, 3, 3) * np.where(alive, 1, dead).reshape(-1, 1, 1, 1)
        x = net.Relu(net.Conv("x", weight, np.where(alive, 0.2, bias)))
        x = net.Relu(net.Add(x, net.Conv(x, net.weight(8, 8, 1, 1) * alive.reshape(-1, 1, 1))))
        return net.model(net.conv(x, 6))

    assert fidelity(model(1e-20), "default") > fidelity(model(1), "fast") - 1


def test_an_outlier_channel_after_a_layer_norm_is_absorbed():
    net, gains = Net(), np.where(np.arange(16) == 3, 60.0, 1.0)
    x = net.LayerNormalization(
        net.Transpose(net.conv("x", 16), perm=[0, 2, 3, 1]), gains, gains / 9
    )
    model = net.model(net.MatMul(x, net.weight(16, 6) / gains[:, None]))
    assert fidelity(model, "default") > fidelity(model, "fast") + 8


def test_inputs_that_move_together_make_up_for_each_others_rounding():
    weight, covariance = torch.full((1, 4), 0.3), torch.ones(1, 4, 4) + torch.eye(4) * 1e-3
    rounded = _gptq(weight, torch.ones(1), 127, 1, covariance, 10**6)
    assert sorted(rounded[0].tolist()) == [0, 0, 0, 1]
    assert not _gptq(weight, torch.ones(1), 127, 1, torch.eye(4)[None], 10**6).any()


def test_a_bias_takes_up_the_mean_error_of_its_weights():
    net = Net()
    weight = np.array([127, 0.4, 0.4]).reshape(1, 3, 1, 1)
    model = net.model(net.Conv("x", weight))
    calibrator, quantisation = calibrated(model, replace(EFFORTS["default"], block=1))
    [node] = calibrator.form.graph.nodes
    stored, bias = real_layer(node, quantisation.layers[node.output], quantisation.tensors["x"])
    assert stored.ravel().tolist() == [127, 0, 0]
    assert bias[0] == pytest.approx(0.8 * np.mean(np.array(CALIBRATION)[:, :, 1:]), abs=0.04)


def test_a_range_ignores_large_values_that_nothing_depends_on():
    net = Net()
    x = net.Conv("x", net.weight(4, 3, 1, 1) * 30)
    model = net.model(net.conv(net.Tanh(net.Mul(x, 3.0)), 4))
    assert fidelity(model, "default") > fidelity(model, "fast") + 3


def test_generated_images_get_ranges_with_room_but_none_past_a_relu6():
    net = Net()
    x = net.Clip(net.Conv("x", abs(net.weight(4, 3, 3, 3)) * 9), 0.0, 6.0)
    model = net.model(net.conv(x, 4))
    scales = []
    for generated in (False, True):
        graph, _ = import_graph(ir.from_proto(model), (1, 3, 12, 10))
        calibrator = Calibrator(
            integer_form(graph), CALIBRATION, EFFORTS["default"], list, generated
        )
        scales.append([affine.scale for affine in calibrator.quantise().tensors.values()])
    source, clipped, output = np.divide(scales[1], scales[0])
    assert (source, clipped) == pytest.approx((1, 1), abs=0.1)
    assert output > 1.5
