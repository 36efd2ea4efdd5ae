"""Pretrained ResNet-18 on real photographs."""

from dataclasses import replace

import needs
import numpy as np
import pytest
import torch
from fidelity import snr_db
from rescaled import rescale_resnet
from sources import exporter

from edgecnn.data.datasets import read_calibration
from edgecnn.evaluation import prepare_evaluation
from edgecnn.models.loading import load_model
from edgecnn.runtime import load

pytestmark = pytest.mark.slow

SMALL = (1, 3, 112, 112)  # a quarter of the work, for the tests that only compare two exports


def pretrained(shape=None):
    needs.hub_checkpoint("timm/resnet18.a1_in1k")
    return load_model("resnet18", None, shape)


def measure(model, target, folder, calibrated=True):
    """dB against the float logits, and the points of top-1 that the export loses."""
    photos = read_calibration(needs.data("photos/calibration")) if calibrated else None
    bundle = exporter(model, folder)(target, "int8", "default", calibration=photos)
    test = prepare_evaluation(
        needs.data("photos/test"), model.head, model.labels, model.preprocessing
    )
    test = replace(test, samples=test.samples[::4])

    def run(infer):
        seen = []
        score = test.score(lambda image: seen.append(infer(image)) or seen[-1])
        return np.concatenate(seen), score.value

    with torch.no_grad():
        expected, top1 = run(lambda image: [model.module(torch.from_numpy(image)).numpy()])
    logits, score = run(load(bundle, 1).infer)
    return snr_db(expected, logits, model.head), 100 * (top1 - score)


def test_int8_is_close_to_float(tmp_path):
    decibels, drop = measure(pretrained(), "arm", tmp_path)
    assert decibels >= 24.2
    assert drop <= 1.5


def test_channels_rescaled_a_hundredfold_cost_under_a_decibel(tmp_path):
    model = pretrained(SMALL)
    even, _ = measure(model, "intel", tmp_path)
    rescale_resnet(model.module)
    assert measure(model, "intel", tmp_path)[0] > even - 1 > 21.8


def test_without_calibration_images(tmp_path):
    assert measure(pretrained(SMALL), "jetson", tmp_path, calibrated=False)[0] > 18
