"""Static int8, dynamic int8 and float, in a small model with a transformer's huge tokens."""

import math
from dataclasses import replace

import boards
import numpy as np
import pytest
from cli_runner import invoke
from onnx_models import Net, run, snr
from random_graphs import random_graph

from edgecnn import EdgeCNNError
from edgecnn.calibration.effort import EFFORTS
from edgecnn.export import export_model, regions
from edgecnn.runtime import load

pytestmark = pytest.mark.slow

WIDTH = 48


def dense(net, x, size):
    weight = net.weight(size, net.shape(x)[-1])
    return net.Add(net.MatMul(x, weight.T), net.rng.normal(0, 0.1, size))


def normed(net, x):
    return net.LayerNormalization(x, np.ones(WIDTH), np.zeros(WIDTH), axis=-1)


def transformer(path, huge=400, trunk=0, bare=False):
    """Its first token is `huge` times the others. A `bare` one has a small layer that reads that
    token as it is."""
    net, x = Net((1, 3, 16, 16)), "x"
    for _ in range(trunk):
        x = net.Relu(net.conv(x, 24))
    x = net.conv(x, WIDTH, 4, strides=[4, 4], pads=[0] * 4)
    x = net.Transpose(net.Reshape(x, [1, WIDTH, 16]), perm=[0, 2, 1])
    places = net.rng.normal(0, 0.1, (1, 16, WIDTH))
    places[0, 0] *= 10 * huge
    x = net.Add(x, places)
    if bare:
        x = net.Add(x, net.Mul(net.Tanh(dense(net, x, 1)), net.rng.normal(0, 3, WIDTH)))
    for _ in range(2):
        x = net.Add(x, dense(net, net.Relu(dense(net, normed(net, x), 2 * WIDTH)), WIDTH))
    return net.save(path / "net.onnx", dense(net, normed(net, x), 6))


def export(file, target="arm", **options):
    np.save(calib := file.with_name("calib.npy"), samples(40, seed=0))
    return export_model(file, target, file.parent / target, calib=calib, head="raw", **options)


def samples(count, seed):
    return np.random.default_rng(seed).random((count, 3, 16, 16), np.float32)


def decibels(file, bundle):
    model, new = load(bundle), samples(8, seed=1)[:, None]
    return snr(*(np.stack([f(x)[0] for x in new]) for f in (lambda x: run(file, x), model.infer)))


def types(bundle):
    return [x.dtype for x in (*bundle.manifest.inputs, *bundle.manifest.outputs)]


@pytest.fixture(scope="module")
def dynamic(tmp_path_factory):
    """Each file and its bundle, by the layers in its trunk."""
    files = {n: transformer(tmp_path_factory.mktemp("dynamic"), trunk=n) for n in (0, 3)}
    return {n: (file, export(file)) for n, file in files.items()}


def test_huge_tokens_get_dynamic_int8(dynamic):
    file, bundle = dynamic[0]
    found = bundle.manifest.calibration.regions
    assert found.static_snr_db < 10 and found.dynamic_share > 0.95
    assert types(bundle) == ["float32", "float32"]
    assert decibels(file, bundle) > 42


def test_a_convolutional_trunk_keeps_static_scales(dynamic):
    file, bundle = dynamic[3]
    assert 0.05 < bundle.manifest.calibration.regions.dynamic_share < 0.15
    assert types(bundle) == ["int8", "float32"]
    assert decibels(file, bundle) > 34


@pytest.mark.parametrize(
    "python",
    [
        boards.old_python,
        boards.pi_os,
        *(pytest.param(lambda x=x: boards.emulated_arm(x), id=x) for x in boards.ARM_RUNTIMES),
    ],
)
def test_the_boards_runtimes_compute_it_alike(dynamic, python, tmp_path):
    bundles = [bundle for _, bundle in dynamic.values()]
    results = boards.run_references(python(), bundles, tmp_path)
    assert min(snr(here[0], there[0]) for _, there, here in results) > 40


def test_a_model_that_is_fine_stays_fully_integer(tmp_path):
    bundle = export(transformer(tmp_path, huge=0.1))
    assert bundle.manifest.calibration.regions is None
    assert {op.precision for op in bundle.manifest.operators} <= {"int8", "int32"}


@pytest.mark.parametrize("options", [{"allow_float": False}, {"target": "cortex-m4"}])
def test_where_full_int8_is_demanded_it_fails_instead(tmp_path, options):
    with pytest.raises(EdgeCNNError, match="To lessen it") as error:
        export(transformer(tmp_path), effort="fast", **options)
    assert ("leave out `allow_float=False`" in str(error.value)) == ("allow_float" in options)


@pytest.mark.parametrize("target", ["intel", "jetson"])
def test_a_small_layer_with_most_of_the_noise_stays_in_float(tmp_path, target):
    bundle = export(file := transformer(tmp_path, bare=True), target, precision="int8")
    found = bundle.manifest.calibration.regions
    assert len(found.float_layers) == 1 and found.float_share < 0.01
    assert decibels(file, bundle) > 35


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_in_dynamic_int8(tmp_path, monkeypatch, seed):
    """Verification holds each file to its simulation."""
    monkeypatch.setattr(regions, "normalised_share", lambda graph: 1.0)
    for name in ("_GOOD_DB", "_HOPELESS_DB"):
        monkeypatch.setattr(regions, name, math.inf)
    monkeypatch.setattr(regions, "_clearly_better", lambda best, other: other)
    file = random_graph(seed, tmp_path / "graph.onnx")
    manifest = export_model(file, "arm", tmp_path / "out", head="raw").manifest
    assert manifest.calibration.regions
    assert min(check.snr_db for check in manifest.verification.outputs) > 37


@pytest.mark.parametrize("effort", ["default", "best"])
def test_a_trunk_on_generated_images_and_at_the_best_effort(dynamic, tmp_path, effort, monkeypatch):
    monkeypatch.setitem(EFFORTS, "best", replace(EFFORTS["best"], ranges=48, weights=48))
    file = dynamic[3][0]
    calib = file.with_name("calib.npy") if effort == "best" else None
    bundle = export_model(file, "arm", tmp_path / "out", calib=calib, effort=effort, head="raw")
    assert types(bundle) == ["int8", "float32"]
    assert decibels(file, bundle) > 30


def test_the_summary_says_what_is_not_static_and_how_fast_it_is(dynamic, tmp_path, capfd):
    file = dynamic[0][0]
    usual = ("export", file, "--target", "arm", "--calib", file.with_name("calib.npy"))
    usual += ("--head", "raw", "--effort", "fast", "-o", tmp_path / "out")
    text = invoke(capfd, *usual).out
    assert "dynamic int8" in text and "the speed of fp32, on one thread of this machine's" in text
    assert "leave out --no-allow-float" in invoke(capfd, *usual, "--no-allow-float").err
    assert "speed of fp32" not in invoke(capfd, *usual, "--precision", "fp32").out
