"""A trained depthwise ReLU6 network, beside the one peer that is always installed."""

import digits
import needs
import numpy as np
import peers
import pytest
from fidelity import snr_db

from edgecnn.data.datasets import read_calibration, read_labelled
from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess


@pytest.mark.slow
def test_it_stays_closer_to_float_than_onnx_runtimes_int8(tmp_path):
    mnist = needs.data("mnist")
    weights = digits.train(mnist, tmp_path / "digits.safetensors", steps=400)

    def export(target, precision):
        options = {"weights": weights, "input_shape": (1, 1, 28, 28), "precision": precision}
        return export_model(
            digits.MODEL, target, tmp_path / target, calib=mnist, scale=1 / 255, **options
        )

    exact, samples = export("onnx", "fp32"), read_labelled(mnist)[:1000]
    spec, head = exact.manifest.preprocessing, exact.manifest.head
    images = np.concatenate([preprocess(sample.pixels(), spec) for sample in samples])
    [expected] = load(exact).infer(images)
    assert np.mean(expected.argmax(1) == [int(sample.label) for sample in samples]) > 0.95

    subject = peers.Subject(digits.MODEL, weights, spec, read_calibration(mnist), tmp_path / "peer")
    infer = peers.runner(subject.export("onnxruntime")[0]).infer
    theirs = snr_db(expected, np.concatenate([infer(x[None])[0] for x in images]), head)
    for target in ("arm", "intel"):
        assert snr_db(expected, load(export(target, "int8")).infer(images)[0], head) > theirs + 1
