"""Other people's trained ONNX files, against the figure that NNCF reaches on each."""

import needs
import numpy as np
import pytest
from onnx_models import run, snr
from published import export_published

from edgecnn.core.images import read_image
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

pytestmark = pytest.mark.slow

# The least decibels of the worst output. The two largest models take one target each, for time.
CASES = [
    *[("ultraface_rfb320", "arm", 45), ("ultraface_rfb320", "intel", 50.5)],
    *[("yunet_n_320", "arm", 8.5), ("yunet_n_320", "intel", 9)],
    *[("fastestdet", "arm", 16), ("fastestdet", "intel", 16.5)],
    *[("openseeface_landmarks", "arm", 28), ("openseeface_landmarks", "intel", 27.5)],
    *[("ppocr_v4_det", "intel", 16), ("retinaface_640", "arm", 10)],
]


@pytest.mark.parametrize(("name", "target", "least"), CASES)
def test_the_worst_output_is_no_worse_than_nncfs(name, target, least, tmp_path):
    bundle, entry = export_published(name, target, tmp_path, 25)
    source = str(needs.data("models") / entry["file"])
    files = sorted(needs.data("photos/test").glob("*.jpg"))[:20]
    images = [preprocess(read_image(file), bundle.manifest.preprocessing) for file in files]
    expected = zip(*(run(source, x) for x in images), strict=True)
    actual = zip(*map(load(bundle, 1).infer, images), strict=True)
    worst = min(map(snr, map(np.stack, expected), map(np.stack, actual)))
    assert worst > least > entry["nncf_db"]
