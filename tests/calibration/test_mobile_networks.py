"""timm's pretrained depthwise networks, exported as a user would, on real photographs."""

import needs
import numpy as np
import pytest
import tensorrt_rtx_builder
import torch
from fidelity import snr_db
from sources import exporter

from edgecnn.data.datasets import read_calibration
from edgecnn.models.loading import load_model
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

pytestmark = pytest.mark.slow

# Each target's least decibels and top-1 agreement.
NETWORKS = {
    "mobilenetv2_100.ra_in1k": {"arm": (24, 0.96)},
    "efficientnet_b0.ra_in1k": {"arm": (16, 0.95)},
    "mobilenetv3_small_100.lamb_in1k": {
        "arm": (13.5, 0.88),
        "intel": (17.3, 0.92),
        "jetson": (15.8, 0.91),
    },
}


@pytest.mark.parametrize("name", NETWORKS)
def test_int8_is_close_to_float(name, tmp_path):
    calibration = read_calibration(needs.data("photos/calibration"))
    needs.hub_checkpoint(f"timm/{name}")
    model = load_model("mobilenetv2" if name.startswith("mobilenetv2") else f"timm:{name}", None)
    photos = read_calibration(needs.data("photos/test"))[:200]
    images = np.concatenate([preprocess(photo.pixels(), model.preprocessing) for photo in photos])
    with torch.no_grad():
        expected = torch.cat(list(map(model.module, torch.from_numpy(images).split(4)))).numpy()
    export = exporter(model, tmp_path)
    for target, (decibels, agreement) in NETWORKS[name].items():
        bundle = export(target, "int8", "default", calibration=calibration)
        [logits] = load(bundle, 1).infer(images)
        assert snr_db(expected, logits, model.head) > decibels, target
        assert np.mean(logits.argmax(1) == expected.argmax(1)) >= agreement, target
        assert bundle.manifest.weights.trained
        if target == "arm":
            assert {op.precision for op in bundle.manifest.operators} <= {"int8", "int32"}
        if target == "jetson":
            assert tensorrt_rtx_builder.build(bundle.model_files[0])
