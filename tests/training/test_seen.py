"""Scores count only the images that the weights have not learned from."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke
from PIL import Image

from edgecnn.board.spec import BloomFilter
from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.seen import among, false_positive_rate, fingerprint, remembering
from edgecnn.models.card import read_card


def made_up(count, seed):
    rng = np.random.default_rng(seed)
    return [rng.bytes(32) for _ in range(count)]


@pytest.mark.parametrize(
    ("count", "kib", "rate"),
    [
        (1, 0.34, 1e-30),
        (1000, 5.3, 4e-7),
        pytest.param(300_000, 391, 0.022, marks=pytest.mark.slow),
    ],
)
def test_a_filter_misses_nothing_and_stays_small(count, kib, rate):
    [stored] = filters = remembering(learned := made_up(count, 0))
    assert among(learned, filters).all() and len(stored.bits) < kib * 1024
    assert false_positive_rate(filters) < rate
    mistaken = among(made_up(20_000, 1), filters).mean()
    assert mistaken == pytest.approx(false_positive_rate(filters), rel=0.15, abs=1e-6)
    assert remembering(learned[:9], filters) == filters


def test_stored_filters_keep_their_meaning():
    pictures = [np.arange(n, n + 24, dtype=np.uint8).reshape(2, 4, 3) for n in range(16)]
    found = among(list(map(fingerprint, pictures)), [BloomFilter(2, "ZWRnZWNubg==")])
    assert np.flatnonzero(found).tolist() == [6, 7, 12, 14]


@pytest.mark.parametrize("stored", [(2, "?"), (2, ""), (0, "AAAA"), (10**9, "AAAA")])
def test_a_damaged_filter_is_named(stored):
    with pytest.raises(EdgeCNNError, match="'seen', is damaged"):
        among(made_up(1, 0), [BloomFilter(*stored)])


@pytest.fixture
def train(capfd, tmp_path, monkeypatch):
    """`data` has 40 images, of which a run holds out 4."""
    monkeypatch.chdir(tmp_path)
    add_images("data", 40, seed=0)

    def run(data, output, *more):
        return invoke(capfd, "train", "lenet5", data, "-o", output, "--epochs", 1, "--json", *more)

    return run


def add_images(folder, count, seed):
    rng = np.random.default_rng(seed)
    for number in range(count):
        (place := Path(folder, "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 100, (12, 12), np.uint8) + 150 * (number % 2)
        Image.fromarray(pixels).save(place / f"secret{seed}-{number}.png")


@pytest.mark.slow
def test_eval_export_and_fit_leave_out_training_images_under_any_name(train, capfd):
    train("data", "w.safetensors")
    for number, file in enumerate(sorted(Path("data").glob("*/*"))):
        (place := Path("copies", file.parent.name)).mkdir(parents=True, exist_ok=True)
        Image.open(file).convert("RGB").save(place / f"{number}.bmp")
    add_images("copies", 6, seed=1)
    model = ("lenet5", "--weights", "w.safetensors", "--target", "onnx", "--calib", "data")
    exported = invoke(capfd, "export", *model, "--eval", "copies", "-o", "b", "--json").json
    assert exported["verification"]["accuracy"]["images"] == 10
    assert "secret" not in json.dumps(exported)

    run = invoke(capfd, "eval", "b", "data", "--json")
    assert (run.json["images"], run.json["left_out"]) == (4, 36) and "36 of the 40" in run.err
    run = invoke(capfd, "fit", *model, "--eval", "copies", "--fps", 1, "--duration", 0.01, "--json")
    assert run.json["chosen"]["images"] == 10 and "36 of the 46" in run.err

    shutil.copytree("data/a", "learned/a")
    seen = read_card(Path("w.safetensors")).seen
    for file in Path("learned/a").iterdir():
        if not among([fingerprint(np.asarray(Image.open(file)))], seen)[0]:
            file.unlink()
    run = invoke(capfd, "eval", "fit-onnx/best", "learned")
    assert run.status == 1 and "trained on every image in 'learned'" in run.err


def test_validation_leaves_out_what_this_run_or_an_earlier_one_learned(train):
    shutil.copytree("data", "first/train")
    shutil.copytree("data", "first/val")
    run = train("first", "w.safetensors")
    assert run.status == 1 and "are also training images" in run.err
    add_images("first/val", 6, seed=1)
    assert train("first", "w.safetensors").json["validation_images"] == 6

    add_images("second/train", 8, seed=2)
    shutil.copytree("first/val", "second/val")
    run = train("second", "more.safetensors", "--weights", "w.safetensors")
    assert run.json["validation_images"] == 6
    assert len(read_card(Path("more.safetensors")).seen) == 2
