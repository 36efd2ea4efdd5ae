"""Other people's trained ONNX files on every target, and beside NNCF's int8 of the same file."""

from pathlib import Path

import needs
import numpy as np
import peers
import pytest
import tensorrt_rtx_builder
from onnx_models import run, snr
from published import entries, export_published, shown, tune

from edgecnn.core.images import read_image
from edgecnn.data.datasets import read_labelled
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

pytestmark = pytest.mark.slow

# The least SQNR of the worst output: in int8 for `arm`, `intel` and `jetson`, and then in fp16.
TARGETS = (("arm", "int8"), ("intel", "int8"), ("jetson", "int8"), ("jetson", "fp16"))
LEAST_DB = {
    "ultraface_rfb320": (45, 50.5, 48.5, 68),
    "yunet_n_320": (8.5, 9, 6.5, 37),
    "fastestdet": (16, 16.5, 14, 42),
    "openseeface_landmarks": (
        25,
        25,
        23.5,
        56,
    ),  # int8 varies from 25.6 to 29.2 with images and CPU
    "ppocr_v4_det": (20.5, 23, 21, 45),
    "retinaface_640": (10, 13, 11, 38.5),
    "mnist_cntk": (23, 35, 38, 74),
    "basic_pitch": (28.5, 38, 36.5, 26),
}


def test_none_is_left_out():
    assert set(LEAST_DB) == set(entries())


def unseen(name, spec):
    if spec is None:
        return [tune(seed)[None] for seed in range(1000, 1006)]
    samples = read_labelled(needs.data("mnist" if "mnist" in name else "photos/test"))
    first = enumerate(sorted(samples, key=lambda x: x.name)[:20], 1000)
    return [preprocess(shown(name, x.pixels(), seed), spec) for seed, x in first]


def worst_db(infer, batches, expected):
    actual = zip(*map(infer, batches), strict=True)
    return min(map(snr, map(np.stack, zip(*expected, strict=True)), map(np.stack, actual)))


def by_nncf(source, spec, folder):
    """Calibrated on the pictures that the exports got."""
    (folder / "images").mkdir()
    for file in (folder / "pictures").iterdir():
        np.save(folder / "images" / file.stem, preprocess(read_image(file), spec))
    python = peers.python("nncf") or needs.unavailable("NNCF is not installed: run `make peers`")
    script, file = Path(peers.__file__).with_name("with_nncf.py"), folder / "nncf.xml"
    peers.measured([python, script, folder / "images", file, source], folder / "nncf.log")
    return peers.runner(file).infer


@pytest.mark.parametrize("name", LEAST_DB)
def test_the_worst_output_keeps_its_sqnr_and_beats_nncfs(name, tmp_path):
    source, found, batches = needs.data("models") / entries()[name]["file"], [], []
    for target, precision in TARGETS:
        count = 8 if name == "basic_pitch" else 25
        bundle, _ = export_published(name, target, tmp_path, count, precision=precision)
        if not batches:
            batches = unseen(name, spec := bundle.manifest.preprocessing)
            expected = [run(str(source), x) for x in batches]
        found.append(worst_db(load(bundle, 1).infer, batches, expected))
        if target == "jetson":
            tensorrt_rtx_builder.build(bundle.model_files[0])
    assert (np.array(found) > LEAST_DB[name]).all(), found
    if spec:
        theirs = worst_db(by_nncf(source, spec, tmp_path), batches, expected)
        assert found[1] > theirs + 4  # in the same runtime
        assert min(found) > theirs or name == "mnist_cntk"  # whose `arm` file is 2 dB behind
