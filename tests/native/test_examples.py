"""The programs in examples/ give the tensor and the answers that Python gives."""

import re
from pathlib import Path

import cv2
import needs
import numpy as np
import pytest
from cli_runner import invoke
from PIL import Image

from edgecnn.board.engine import open_engine
from edgecnn.core.images import read_image
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

ROOT = Path(__file__).parents[2]
QUICK = "CMAKE_BUILD_TYPE=Debug"


def listings():
    return re.findall(r"```c\n(.*?)```", (ROOT / "docs/integration.md").read_text(), re.S)


def lines(answers):
    assert len(answers) == 2
    return [
        " ".join([f"{a.score:.4f}", *(f"{v:.1f}" for v in getattr(a, "box", ())), a.label])
        for a in answers
    ]


@pytest.fixture
def compile_as_users_do(run, capfd, tmp_path):
    def compiled(*arguments):
        flags = invoke(capfd, "sdk", "--cflags", "--libs").out.split()
        strict = "-Wall", "-Wextra", "-Werror"
        run(needs.program("cc"), *strict, *arguments, *flags, "-o", tmp_path / "app", cwd=tmp_path)
        return tmp_path / "app"

    return compiled


def test_the_manuals_program_runs_any_bundle(run, compile_as_users_do, bundle, workspace, tmp_path):
    (tmp_path / "app.c").write_text(listings()[0])
    assert len(listings()[0].splitlines()) < 20
    app, scene = compile_as_users_do("app.c"), read_image(workspace / "scene.ppm")
    frame = cv2.cvtColor(cv2.resize(scene, (1280, 720)), cv2.COLOR_RGB2YUV_I420)
    (tmp_path / "frames").write_bytes(frame.tobytes() * 2)
    for target in ("arm", "intel", "onnx"):
        [best] = load(exported := bundle("classifier", target)).predict(frame, format="i420", top=1)
        with (tmp_path / "frames").open("rb") as frames:
            printed = run(app, exported.path, stdin=frames, env={})
        assert printed == f"{best.label} {best.score:.3f}\n" * 2
    with pytest.raises(AssertionError, match="Give the whole folder"):
        run(app, tmp_path)


def test_the_camera_example_on_a_stand_in_for_the_driver(
    run, compile_as_users_do, bundle, workspace, tmp_path
):
    driver = "-Wl,--wrap=ioctl", Path(__file__).with_name("camera_stand_in.c")
    app = compile_as_users_do(ROOT / "examples/camera.c", *driver)
    frame = cv2.cvtColor(read_image(workspace / "scene.ppm"), cv2.COLOR_RGB2YUV_YUYV)
    frame.tofile(tmp_path / "camera")
    seen = lines(load(exported := bundle("yolov8", "arm")).predict(frame, format="yuyv"))
    printed = run(app, exported.path, tmp_path / "camera", timeout=60).splitlines()
    assert printed == [f"{number} {line}" for number in (2, 3) for line in seen]


@pytest.mark.slow
def test_cmake_and_pkg_config_find_the_package(run, capfd, bundle, tmp_path):
    (tmp_path / "app.c").write_text(listings()[0])
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nfind_package(edgecnn 1 REQUIRED)\n"
        "add_executable(app app.c)\ntarget_link_libraries(app edgecnn::model)\n"
    )
    package = invoke(capfd, "sdk", "--cmake-dir").out.strip()
    run(needs.program("cmake"), ".", f"-Dedgecnn_DIR={package}", cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    path = {"PKG_CONFIG_PATH": invoke(capfd, "sdk", "--json").json["pkg_config_path"]}
    flags = run(needs.program("pkg-config"), "--cflags", "--libs", "edgecnn_model", env=path)
    run("cc", "app.c", *flags.split(), cwd=tmp_path)
    for program in ("app", "a.out"):
        frame = "a" * (1280 * 720 * 3 // 2)
        assert (
            run(tmp_path / program, bundle("classifier", "arm").path, input=frame).count("\n") == 1
        )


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

    files = [tmp_path / f"output{index}.bin" for index in range(len(manifest.outputs))]
    for output, file in zip(
        open_engine(exported, 1, stand_in=True).run(stored), files, strict=True
    ):
        output.tofile(file)
    printed = run(*program, scene, tmp_path / "input.bin", *files)
    assert printed.splitlines() == lines(load(exported).predict(scene))

    (tmp_path / "cut.ppm").write_bytes(b"P6\n# a comment\n4 4\n255\n123")
    with pytest.raises(AssertionError, match="cut off"):
        run(*program, tmp_path / "cut.ppm", tmp_path / "input.bin")
    with pytest.raises(AssertionError, match="Its size is not"):
        run(*program, scene, tmp_path / "input.bin", *[scene] * len(files))


def test_the_guides_camera_loop_compiles(run, bundle):
    listing = listings()[-1]
    includes = "-I", ROOT / "native/include", "-I", bundle("yolov8", "arm").path
    strict = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"
    run(needs.program("cc"), *strict, *includes, "-fsyntax-only", "-xc", "-", input=listing)
