"""Pretrained ResNet-18 on real photographs."""

import needs
import numpy as np
import pytest
import torch
from onnx_models import snr
from rescaled import rescale_resnet
from sources import exporter

from edgecnn.data.datasets import read_calibration
from edgecnn.evaluation import prepare_evaluation
from edgecnn.models.loading import load_model
from edgecnn.runtime import load

pytestmark = pytest.mark.slow


def pretrained():
    needs.hub_checkpoint("timm/resnet18.a1_in1k")
    return load_model("resnet18", None)


@pytest.fixture(scope="module")
def photos():
    return read_calibration(needs.data("photos/calibration"))


@pytest.fixture(scope="module")
def measure():
    """For a bundle: dB against the float logits, and the points of top-1 that it loses."""
    model = pretrained()
    test = prepare_evaluation(
        needs.data("photos/test"), model.head, model.labels, model.preprocessing
    )

    def run(infer):
        seen = []
        score = test.score(lambda image: seen.append(infer(image)) or seen[-1])
        logits = np.array(seen)
        return logits - logits.mean(-1, keepdims=True), score.value

    with torch.no_grad():
        expected, top1 = run(lambda image: [model.module(torch.from_numpy(image)).numpy()])
    assert top1 == pytest.approx(0.866, abs=0.002)

    def measure(bundle):
        logits, score = run(load(bundle, 1).infer)
        return snr(expected, logits), 100 * (top1 - score)

    return measure


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return exporter(pretrained(), tmp_path_factory.mktemp("resnet18"))


@pytest.fixture(scope="module")
def figures(export, photos, measure):
    targets = ("arm", "intel", "jetson")
    return {t: measure(export(t, "int8", "default", calibration=photos)) for t in targets}


@pytest.mark.parametrize(("target", "least"), [("arm", 24.1), ("intel", 25.5), ("jetson", 22.3)])
def test_int8_is_close_to_float(figures, target, least):
    decibels, drop = figures[target]
    assert decibels >= least
    assert drop <= 1


def test_channels_rescaled_a_hundredfold_cost_under_a_decibel(figures, photos, measure, tmp_path):
    model = pretrained()
    rescale_resnet(model.module)
    bundle = exporter(model, tmp_path)("intel", "int8", "default", calibration=photos)
    assert measure(bundle)[0] > figures["intel"][0] - 1


def test_without_calibration_images(export, measure):
    assert measure(export("intel", "int8", "default"))[1] <= 1.5
