"""That no step is kept unless it helps."""

import threading
from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest
import torch
from onnx_models import Net
from random_graphs import random_graph

from edgecnn.calibration import calibrate
from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.effort import EFFORTS
from edgecnn.calibration.fake_quantisation import Validation, validation_split
from edgecnn.calibration.scheme import Affine
from edgecnn.data.generated import generated_image
from edgecnn.frontend.importer import import_graph
from edgecnn.graph import parallel
from edgecnn.lowering.scheme import integer_form
from edgecnn.passes import each_node
from edgecnn.passes.convolutions import average_as_depthwise

SHORT_BEST = replace(EFFORTS["best"], equalise=8, ranges=32, weights=32)


def pictures(count, shape=(1, 3, 12, 10)):
    pixels = (generated_image(seed, *shape[2:])[..., : shape[1]] for seed in range(count))
    return [np.float32(image.transpose(2, 0, 1)[None] / 255) for image in pixels]


IMAGES = pictures(40)


def small():
    net = Net()
    x = net.Relu(net.conv(net.Relu(net.conv("x", 8)), 8, group=8))
    model = net.model(net.dense(net.GlobalAveragePool(net.conv(x, 12, 1)), 5))
    graph, _ = import_graph(ir.from_proto(model), (1, 3, 12, 10))
    return integer_form(graph)


def error(form, effort, images=IMAGES):
    calibrator = Calibrator(form, images, effort, list)
    validation = Validation(form.graph, validation_split(images)[1], list)
    return validation.run(calibrator.form, calibrator.quantise()).error


def wild_factors(observation, _):
    return np.float32([1, *np.logspace(-3, 3, observation.channels.count - 1)])


def narrow_ranges(observation, _):
    return dict.fromkeys(observation.form.scheme.tensors, Affine(1e-4, 0))


def no_weights(form, scales, *_, **__):
    layers = calibrate.nearest(form, scales).layers
    return {name: replace(layer, weight=0 * layer.weight) for name, layer in layers.items()}


@pytest.mark.parametrize(
    ("step", "broken"),
    [
        ("choose_factors", wild_factors),
        ("best_scales", narrow_ranges),
        ("gptq_layers", no_weights),
    ],
)
def test_a_step_that_does_harm_is_dropped(step, broken, monkeypatch):
    monkeypatch.setattr(calibrate, step, broken)
    assert error(small(), EFFORTS["default"]) <= error(small(), EFFORTS["fast"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_higher_effort_is_never_worse(seed, tmp_path):
    model = ir.load(random_graph(seed, tmp_path / "graph.onnx"))
    shape = model.graph.inputs[0].shape.numpy()
    graph = each_node(average_as_depthwise)(import_graph(model, shape)[0])
    form, images = integer_form(graph), pictures(15, shape)
    assert error(form, EFFORTS["default"], images) <= error(form, EFFORTS["fast"], images)
    assert error(form, SHORT_BEST, images) <= error(form, EFFORTS["default"], images)


def test_a_large_model_that_is_good_already_gets_half_the_images(monkeypatch):
    counts, fit = [], calibrate.gptq_layers
    monkeypatch.setattr(calibrate, "gptq_layers", lambda *a: counts.append(len(a[2])) or fit(*a))
    for large, ample_db, count in ((0, 20, 8), (0, 99, 16), (1e9, 20, 16)):
        counts.clear()
        monkeypatch.setattr(calibrate, "_LARGE", large)
        error(small(), replace(EFFORTS["default"], weights=16, ample_db=ample_db))
        assert set(counts) == {count}


def test_images_side_by_side_give_the_numbers_of_one_at_a_time(monkeypatch):
    def numbers():
        found = Calibrator(small(), IMAGES, EFFORTS["default"], list).quantise()
        return found.tensors, [layer.weight.tolist() for layer in found.layers.values()]

    before, names = torch.get_num_threads(), set()
    monkeypatch.setattr(parallel, "_LEAST_VALUES", 0)
    try:
        torch.set_num_threads(1)
        alone = numbers()
        torch.set_num_threads(2)
        work = lambda _: names.add(threading.current_thread().name)  # noqa: E731
        list(parallel.each_image(small().graph, work, range(4), "", 4))
        assert threading.current_thread().name not in names
        assert numbers() == alone
        with pytest.raises(ZeroDivisionError):
            list(parallel.each_image(small().graph, lambda n: 1 / n, range(9), "", 9))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
