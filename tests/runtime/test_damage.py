"""Manifests whose values are out of range, or contradict each other."""

import json
import random
import shutil

import numpy as np
import pytest
from cli_runner import invoke
from released.recorded import STORED

from edgecnn import EdgeCNNError
from edgecnn.runtime import load

NAMES = sorted(folder.name for folder in (STORED / "bundles").iterdir())
PIXELS = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
ODD = (None, True, -1, 0, 1, 3, 0.5, 300, 2**31, 10**400, 1e39, float("nan"), "", "x", [], [1], {})
CHANGES = 80
# Another value in their range makes another valid bundle, with other answers.
FREE = {"preprocessing", "softmax", "gain"}


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 3)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def change(bundle, name, path, value):
    inner = manifest = json.loads((STORED / "bundles" / name / "manifest.json").read_bytes())
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    (bundle / "manifest.json").write_text(json.dumps(manifest))


def answers(bundle):
    found = load(bundle, 1).predict(PIXELS, score=0.01)
    return [x.tolist() if isinstance(x, np.ndarray) else {**vars(x), "label": None} for x in found]


@pytest.mark.parametrize(
    ("name", "path", "value", "named"),
    [
        ("net-arm", ("preprocessing", "std", 0), 0, "preprocessing.std"),
        ("net-arm", ("preprocessing", "mean"), [], "preprocessing.mean"),
        ("net-arm", ("preprocessing", "resize"), "zoom", "preprocessing.resize"),
        ("net-arm", ("preprocessing", "width"), 7, "input.shape"),
        ("net-arm", ("input", "scale"), float("nan"), "input.scale"),
        ("net-arm", ("input", "scale"), 0.5, "'scale' is not the model file's"),
        ("net-arm", ("input", "zero_point"), 128, "input.zero_point"),
        ("net-arm", ("input", "channels_last"), False, "'shape' is not the model file's"),
        ("net-arm", ("outputs", 0, "shape", 1), 999, "'shape' and 'dtype'"),
        ("net-arm", ("labels",), ["one"], "1 'labels'"),
        ("yolov8-arm", ("head", "kind"), "classifier", "'head' does not fit"),
        ("yolov8-arm", ("outputs", 0, "fields", 0, "stop"), 3, "pieces' of .* do not fit"),
        ("darknet-onnx", ("head", "boxes"), 9, "'head' does not fit"),
        ("raw-onnx", ("input", "name"), "other", "'name' 'other'"),
    ],
)
def test_a_wrong_value_is_refused_by_name(name, path, value, named, tmp_path):
    change(bundle := shutil.copytree(STORED / "bundles" / name, tmp_path / "b"), name, path, value)
    with pytest.raises(EdgeCNNError, match=f"manifest.json' is damaged: .*{named}"):
        load(bundle)


@pytest.mark.parametrize("name", NAMES)
def test_any_value_gives_the_right_answers_or_an_error(name, tmp_path, capfd):
    bundle = shutil.copytree(STORED / "bundles" / name, tmp_path / "b")
    expected, rng = answers(bundle), random.Random(0)
    every = list(places(json.loads((bundle / "manifest.json").read_bytes())))
    for path in rng.choices(every, k=CHANGES):
        change(bundle, name, path, value := rng.choice(ODD))
        try:
            found = answers(bundle)
        except EdgeCNNError:
            continue
        assert found == expected or FREE.intersection(path), (path, value)
        assert invoke(capfd, "inspect", bundle, rng.choice(["--json", "--layers"])).status == 0
