"""The C runner in real runtimes, under sanitisers. test_every_head.py has the other heads."""

import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import boards
import needs
import numpy as np
import pytest
import torch
from c_runner import (
    BAD_ARGUMENT,
    BAD_BUNDLE,
    NEWER_BUNDLE,
    NO_RUNTIME,
    check_runner,
    numbers,
    start,
)
from released.recorded import BUNDLES, STORED

from edgecnn.board.bundle import open_bundle
from edgecnn.core.images import read_image
from edgecnn.export import export_model
from edgecnn.runtime import load

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

NATIVE = Path(__file__).parents[2] / "native"
TARGETS = ("arm", "intel", "onnx")


@pytest.fixture
def scene(workspace):
    return read_image(workspace / "scene.ppm")


@pytest.fixture
def runner(sanitised):
    return [sanitised / "runner"]


def edited(bundle, folder, **changes):
    file = shutil.copytree(bundle, folder / "copy") / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))
    return file.parent


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("head", ["classifier", "yolov8", "raw"])
def test_it_gives_pythons_answers(runner, bundle, scene, tmp_path, head, target):
    done = check_runner(runner, bundle(head, target), scene, tmp_path)
    assert done.stderr.splitlines()[-1] == ("|" if head == "raw" else "red|blue||")


@pytest.mark.parametrize("name", [name for name in BUNDLES if "jetson" not in name])
def test_it_opens_the_first_releases_bundles(runner, tmp_path, name):
    pixels = np.zeros((32, 32, 3), np.uint8)
    pixels[:16, 16:, 0] = 255
    check_runner(runner, STORED / "bundles" / name, pixels, tmp_path)


@pytest.mark.parametrize("head", ["classifier", "yolov8"])
def test_litert_on_an_emulated_aarch64(build, bundle, scene, tmp_path, head):
    folder, [qemu] = build(
        "native", "aarch64", "", "EDGECNN_TESTS=ON", "EDGECNN_RUNNER=ON", "CMAKE_EXE_LINKER_FLAGS="
    )
    root = boards.folder("aarch64")
    program = [qemu, "-cpu", "cortex-a72", "-L", root, folder / "tests/runner"]
    wheel = str(root / "ai-edge-litert")
    check_runner(program, bundle(head, "arm"), scene, tmp_path, EDGECNN_RUNTIME_PATH=wheel)


class Pair(torch.nn.Module):
    def forward(self, a, b):
        return a[:, :2] * 2 + b[..., None, None], b.argmax(1)


class Cells(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, 8).repeat(1, 4, 1, 1)


@pytest.mark.parametrize("target", TARGETS)
def test_several_arrays_in_and_indices_out(runner, scene, tmp_path, target):
    torch.manual_seed(0)
    given = {"a": torch.randn(1, 5, 3, 4), "b": torch.randn(1, 2)}
    file = tmp_path / "pair.onnx"
    torch.onnx.export(Pair(), tuple(given.values()), file, input_names=[*given], dynamo=False)
    path = export_model(file, target, tmp_path / "pair", effort="fast", head="raw")
    done = start(runner, path, np.concatenate([x.ravel() for x in given.values()]), tmp_path)
    expected = numbers(load(path).infer(given))
    assert np.array_equal(np.float32(done.stdout.split()), np.float32(expected)), done.stderr
    refused = start(runner, path, scene, tmp_path)
    assert refused.returncode == BAD_ARGUMENT and "takes arrays" in refused.stderr


def test_an_output_that_the_file_has_channels_last(runner, scene, tmp_path):
    file = tmp_path / "cells.onnx"
    torch.onnx.export(Cells(), torch.zeros(1, 3, 64, 96), file, dynamo=False)
    given = {"effort": "fast", "head": "yolov1", "mean": [-1], "std": [2], "min_agreement": 0}
    bundle = export_model(file, "arm", tmp_path / "cells", precision="fp32", **given)
    assert bundle.manifest.outputs[0].channels_last
    check_runner(runner, bundle, scene, tmp_path)


def test_a_fixed_batch(runner, scene, tmp_path):
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 7, 8), torch.nn.Flatten()
    file = tmp_path / "batch.onnx"
    torch.onnx.export(torch.nn.Sequential(*layers), torch.zeros(3, 3, 8, 8), file, dynamo=False)
    bundle = export_model(file, "arm", tmp_path / "b", effort="fast", head="classifier", mean=0)
    check_runner(runner, bundle, scene, tmp_path)


def test_a_heads_members_are_found_by_name(runner, bundle, scene, tmp_path):
    head = asdict(open_bundle(path := bundle("yolov8", "arm")).manifest.c_head)
    members = dict(reversed(head["members"].items()))
    path = edited(path, tmp_path, c_head=head | {"members": members})
    check_runner(runner, path, scene, tmp_path)
    name, _ = members.popitem()
    path = edited(path, tmp_path / "less", c_head=head | {"members": members})
    done = start(runner, path, scene, tmp_path)
    assert done.returncode == BAD_BUNDLE and f"'{name}' is missing" in done.stderr


def test_labels_stay_text(runner, bundle, scene, tmp_path):
    labels = ['say "hi"\\\t/', "é 猫 🐈"]
    path = edited(bundle("classifier", "arm"), tmp_path, labels=labels)
    assert check_runner(runner, path, scene, tmp_path).stderr.endswith("|".join(labels) + "||")


@pytest.mark.parametrize("target", TARGETS)
def test_any_damaged_file_gives_a_status(runner, bundle, scene, tmp_path, target):
    for file in sorted(edited(bundle("yolov8", target), tmp_path).iterdir()):
        whole = file.read_bytes()
        for content in (None, whole[: len(whole) // 2], b"\xff" + whole[1:]):
            file.unlink() if content is None else file.write_bytes(content)
            done = start(runner, file.parent, scene, tmp_path)
            assert done.returncode == BAD_BUNDLE and file.name in done.stderr, done.stderr
        file.write_bytes(whole)


@pytest.mark.parametrize("change", [{"format": 99}, {"target": {"runtime": "later"}}])
def test_a_later_bundle_asks_for_an_upgrade(runner, bundle, scene, tmp_path, change):
    done = start(runner, edited(bundle("raw", "arm"), tmp_path, **change), scene, tmp_path)
    assert done.returncode == NEWER_BUNDLE and "Upgrade edgecnn" in done.stderr


@pytest.mark.parametrize(
    ("target", "library", "package"),
    [
        ("arm", "libLiteRt.so", "ai-edge-litert"),
        ("intel", "libopenvino_c.so.2300", "openvino"),
        ("onnx", "libonnxruntime.so.0.1", "onnxruntime"),
    ],
)
def test_a_missing_or_unknown_runtime_says_what_to_install(
    run, runner, bundle, scene, tmp_path, target, library, package
):
    def said():
        where = {"EDGECNN_RUNTIME_PATH": str(tmp_path)}
        done = start(runner, bundle("raw", target), scene, tmp_path, **where)
        assert done.returncode == NO_RUNTIME and f"pip install '{package}" in done.stderr
        return done.stderr

    assert "is not in EDGECNN_RUNTIME_PATH" in said()
    (tmp_path / library).write_text("cut off")
    assert "cannot be loaded" in said()
    run("cc", "-shared", "-xc", "-", "-o", tmp_path / library, input="int other;")
    assert "a version that edgecnn does not know" in said()


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "PATH", "HOME"])
def test_a_runtime_is_found_where_pip_put_it(runner, bundle, scene, tmp_path, variable):
    import ai_edge_litert

    root = tmp_path / "my [first] env" / ".local"
    (packages := root / "lib/python3.12/site-packages").mkdir(parents=True)
    (root / "bin").mkdir()
    (packages / "ai_edge_litert").symlink_to(Path(ai_edge_litert.__file__).parent)
    value = {"VIRTUAL_ENV": root, "PATH": f"/none:.:{root}/bin", "HOME": root.parent}[variable]
    bare = dict.fromkeys(("EDGECNN_RUNTIME_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PATH"), "")
    check_runner(runner, bundle("raw", "arm"), scene, tmp_path, **bare | {variable: str(value)})


def test_the_tensorrt_part_compiles_against_nvidias_headers(run):
    """No package index has them. Name the `include` folders of NVIDIA's TensorRT repository."""
    if not (folders := os.environ.get("EDGECNN_TEST_TENSORRT")):
        pytest.skip("set EDGECNN_TEST_TENSORRT to folders of TensorRT's headers, joined by colons")
    for folder in folders.split(":"):
        paths = "-I", NATIVE / "include", "-isystem", folder, "-isystem", "/usr/local/cuda/include"
        strict = "-std=c++14", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"
        run(needs.program("c++"), *strict, *paths, NATIVE / "model/nvinfer.cpp")
