"""Whichever roundings leave int8, the file still computes what the simulation does."""

import numpy as np
import pytest
from onnx_models import Net
from random_graphs import random_graph

from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.mixed_precision import with_float
from edgecnn.export import export_model

# For each seed. Beyond 60 dB, every layer is in float.
LEAST_DB = {
    "arm": (37, 15, 33.5, 39, 28, 32.5, 60, 25.5, 40, 36),
    "intel": (43, 23.5, 35.5, 35.5, 31, 36.5, 23.5, 60, 51, 35.5),
    "jetson": (37.5, 32, 39, 34.5, 28, 50.5, 43, 36, 50.5, 42),
}


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Exports with that share of the roundings taken out at random. Verification does the check."""
    quantise = Calibrator.quantise

    def export(model, target, share):
        def partly(self):
            sites, random = self.sites(quantise(self)), np.random.default_rng(0)
            chosen = [site for site in sites if random.random() < share]
            return quantise(self, with_float(self.form.graph, self.form.scheme, chosen))

        monkeypatch.setattr(Calibrator, "quantise", partly)
        options = {"precision": "int8", "effort": "fast", "head": "raw"}
        return export_model(model, target, tmp_path / "out", **options).manifest

    return export


@pytest.mark.slow
@pytest.mark.parametrize("target", ["arm", "intel", "jetson"])
@pytest.mark.parametrize("seed", range(10))
def test_random_graphs(export, tmp_path, seed, target):
    manifest = export(random_graph(seed, tmp_path / "graph.onnx"), target, 0.3)
    worst = min(check.snr_db for check in manifest.verification.outputs)
    assert worst > LEAST_DB[target][seed]


def test_a_table_becomes_its_float_operators_again(export, tmp_path):
    net = Net()
    x = net.Erf(net.Mul(net.Softplus(net.conv("x", 4)), 0.5))
    file = net.save(tmp_path / "net.onnx", net.conv(x, 4))
    assert "GATHER" in {op.name for op in export(file, "arm", 0).operators}
    manifest = export(file, "arm", 1)
    assert {"EXP", "TANH"} <= {op.name for op in manifest.operators if op.precision == "fp32"}
    assert manifest.verification.outputs[0].snr_db > 30
