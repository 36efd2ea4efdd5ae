"""The programs in examples/ give the tensor and the answers that Python gives."""

import re
from pathlib import Path

import needs
import numpy as np
import openvino
import pytest
from PIL import Image

from edgecnn.board.engine import open_engine
from edgecnn.core.images import read_image
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

ROOT = Path(__file__).parents[2]
QUICK = "CMAKE_BUILD_TYPE=Debug"


def lines(answers):
    assert len(answers) == 2
    return [
        " ".join([f"{a.score:.4f}", *(f"{v:.1f}" for v in getattr(a, "box", ())), a.label])
        for a in answers
    ]


@pytest.mark.slow
@pytest.mark.parametrize("head", ["classifier", "yolov8"])
def test_with_openvino(run, build, bundle, workspace, tmp_path, head):
    exported, scene = bundle(head, "intel"), workspace / "scene.ppm"
    package = f"OpenVINO_DIR={Path(openvino.__file__).parent / 'cmake'}"
    folder, _ = build("examples", "host", "", QUICK, f"BUNDLE={exported.path}", package)
    printed = run(folder / "with_openvino", exported.path / "model.xml", scene, scene)
    assert printed.splitlines() == [str(scene), *lines(load(exported).predict(scene))] * 2

    with pytest.raises(AssertionError, match="OpenVINO: "):
        run(folder / "with_openvino", tmp_path / "missing.xml", scene)
    with pytest.raises(AssertionError, match="Give the bundle"):
        run(folder / "with_openvino", exported.path, scene)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("toolchain", "head", "target"),
    [
        ("aarch64", "yolov8", "arm"),
        ("armv7", "yolov8", "arm"),
        ("host", "classifier", "arm"),
        ("host", "yolov8", "jetson"),
    ],
)
def test_any_runtime(run, build, bundle, workspace, tmp_path, toolchain, head, target):
    exported, scene = bundle(head, target), workspace / "scene.ppm"
    folder, starter = build("examples", toolchain, "", QUICK, f"BUNDLE={exported.path}")
    program, manifest = [*starter, folder / "any_runtime"], exported.manifest
    Image.open(scene).convert("L").save(tmp_path / "grey.pgm")

    for image in (tmp_path / "grey.pgm", scene):
        run(*program, image, tmp_path / "input.bin")
        stored = np.fromfile(tmp_path / "input.bin", manifest.input.dtype)
        stored = stored.reshape(manifest.input.stored_shape)
        real = preprocess(read_image(image), manifest.preprocessing)
        assert np.array_equal(stored, manifest.input.encode(real))

    open_engine(exported, 1, stand_in=True).run(stored)[0].tofile(tmp_path / "output.bin")
    printed = run(*program, scene, tmp_path / "input.bin", tmp_path / "output.bin")
    assert printed.splitlines() == lines(load(exported).predict(scene))

    (tmp_path / "cut.ppm").write_bytes(b"P6\n# a comment\n4 4\n255\n123")
    with pytest.raises(AssertionError, match="cut off"):
        run(*program, tmp_path / "cut.ppm", tmp_path / "input.bin")
    with pytest.raises(AssertionError, match="Its size is not"):
        run(*program, scene, tmp_path / "input.bin", scene)


def test_the_guides_camera_loop_compiles(run, bundle):
    listing = re.search(r"```c\n(.*?)```", (ROOT / "docs/integration.md").read_text(), re.S)[1]
    includes = "-I", ROOT / "native/include", "-I", bundle("yolov8", "arm").path
    strict = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"
    run(needs.program("cc"), *strict, *includes, "-fsyntax-only", "-xc", "-", input=listing)
