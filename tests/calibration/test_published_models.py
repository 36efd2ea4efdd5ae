"""Other people's trained ONNX files, against the figure that NNCF reaches on each."""

import json

import needs
import numpy as np
import pytest
from onnx_models import run, snr

from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.images import read_image
from edgecnn.runtime.preprocess import preprocess

# The least decibels of the worst output. The two largest models take one target each, for time.
CASES = [
    *[("ultraface_rfb320", "arm", 44.5), ("ultraface_rfb320", "intel", 50)],
    *[("yunet_n_320", "arm", 8), ("yunet_n_320", "intel", 5)],
    *[("fastestdet", "arm", 16.5), ("fastestdet", "intel", 17.5)],
    *[("openseeface_landmarks", "arm", 25.5), ("openseeface_landmarks", "intel", 26)],
    *[("ppocr_v4_det", "intel", 10), ("retinaface_640", "arm", 9)],
]


@pytest.mark.parametrize(("name", "target", "least"), CASES)
def test_the_worst_output_is_no_worse_than_nncfs(name, target, least, tmp_path):
    folder, photos = needs.data("models"), tmp_path / "photos"
    [entry] = (e for e in json.loads((folder / "index.json").read_text()) if name in e["file"])
    photos.mkdir()
    for photo in sorted(needs.data("photos/calibration").glob("*.jpg"))[:50]:
        (photos / photo.name).symlink_to(photo)
    options = dict(entry["preprocess"], calib=photos)
    options["input_shape"] = options.pop("shape")
    if "opencv-linear" in entry["flags"]:
        options["interpolation"] = "opencv-linear"
    bundle = export_model(folder / entry["file"], target, tmp_path / "out", **options)
    files = sorted(needs.data("photos/test").glob("*.jpg"))[:20]
    images = [preprocess(read_image(file), bundle.manifest.preprocessing) for file in files]
    expected = zip(*(run(str(folder / entry["file"]), x) for x in images), strict=True)
    actual = zip(*map(load(bundle, 1).infer, images), strict=True)
    worst = min(map(snr, map(np.stack, expected), map(np.stack, actual)))
    assert worst > least > entry["nncf_db"]
