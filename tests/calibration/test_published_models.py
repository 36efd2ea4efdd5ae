"""Other people's trained ONNX files on every target, against NNCF's figure for each."""

import needs
import numpy as np
import pytest
import tensorrt_rtx_builder
from onnx_models import run, snr
from published import entries, export_published, shown, tune

from edgecnn.data.datasets import read_labelled
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

pytestmark = pytest.mark.slow

TARGETS = ("arm", "intel", "jetson")
# The least decibels of the worst output, for each target.
FLOORS = {
    "ultraface_rfb320": (45, 50.5, 68),
    "yunet_n_320": (8.5, 9, 37),
    "fastestdet": (16, 16.5, 42),
    "openseeface_landmarks": (25, 25, 56),  # int8 varies from 25.6 to 29.2 with images and CPU
    "ppocr_v4_det": (20.5, 23, 45),
    "retinaface_640": (10, 13, 38.5),
    "mnist_cntk": (23, 35, 74),
    "basic_pitch": (28.5, 38, 26),
}


def test_none_is_left_out():
    assert set(FLOORS) == set(entries())


def unseen(name, spec):
    if spec is None:
        return [tune(seed)[None] for seed in range(1000, 1006)]
    samples = read_labelled(needs.data("mnist" if "mnist" in name else "photos/test"))
    first = enumerate(sorted(samples, key=lambda x: x.name)[:20], 1000)
    return [preprocess(shown(name, x.pixels(), seed), spec) for seed, x in first]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", FLOORS)
def test_the_worst_output_is_no_worse_than_nncfs(name, target, tmp_path):
    count = 8 if target == "jetson" or name == "basic_pitch" else 25
    bundle, entry = export_published(name, target, tmp_path, count)
    source, batches = (
        needs.data("models") / entry["file"],
        unseen(name, bundle.manifest.preprocessing),
    )
    expected = zip(*(run(str(source), x) for x in batches), strict=True)
    actual = zip(*map(load(bundle, 1).infer, batches), strict=True)
    worst = min(map(snr, map(np.stack, expected), map(np.stack, actual)))
    assert worst > FLOORS[name][TARGETS.index(target)] > entry.get("nncf_db", 0)
    if target == "jetson":
        tensorrt_rtx_builder.build(bundle.model_files[0])
