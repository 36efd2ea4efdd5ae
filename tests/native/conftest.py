"""Small models whose right answers are known, and builds of the C library."""

import functools
import subprocess
from pathlib import Path

import needs
import numpy as np
import onnx
import pytest
from c_runner import SANITIZERS, STAND_IN
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from edgecnn.export import export_model

ROOT = Path(__file__).parents[2]
# name: the compiler, its flags, and the emulator that runs what it makes
TOOLCHAINS = {
    "host": ("cc", "", None),
    "aarch64": ("aarch64-linux-gnu-gcc", "", "qemu-aarch64-static"),
    "armv7": ("arm-linux-gnueabihf-gcc", "-mfpu=neon", "qemu-arm-static"),
}


def _run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def run():
    """Runs a command that must succeed, and gives its output."""
    return _run


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Builds a folder of the checkout. Gives the build's folder, and how to start its programs."""

    @functools.cache
    def build(source, toolchain="host", flags="", *defines):
        compiler, own_flags, emulator = TOOLCHAINS[toolchain]
        starter = [needs.program(emulator)] if emulator else []
        cross = ("CMAKE_SYSTEM_NAME=Linux", "EDGECNN_RUNNER=OFF", "CMAKE_EXE_LINKER_FLAGS=-static")
        settings = (
            f"CMAKE_C_COMPILER={needs.program(compiler)}",
            f"CMAKE_C_FLAGS=-Wall -Wextra -Werror {own_flags} {flags}",
            *(cross if emulator else ()),
            *defines,
        )
        folder, cmake = tmp_path_factory.mktemp("build"), needs.program("cmake")
        _run(cmake, "-S", ROOT / source, "-B", folder, *(f"-D{each}" for each in settings))
        _run(cmake, "--build", folder, "-j", "2")
        return folder, starter

    return build


@pytest.fixture(scope="session")
def sanitised(build):
    """The folder of native/tests' programs, with sanitisers and the stand-in for TensorRT."""
    folders = (f"EDGECNN_{name}_INCLUDE={STAND_IN}" for name in ("TENSORRT", "CUDA"))
    flags = f"CMAKE_CXX_FLAGS={SANITIZERS} -fno-sanitize=vptr"
    settings = "EDGECNN_TESTS=ON", "CMAKE_BUILD_TYPE=None", flags, *folders
    return build("native", "host", SANITIZERS, *settings)[0] / "tests"


def _colour_finder(ending, shape):
    """Scores each 8×8 cell of a 64×64 input for red and for blue, with the cell as its box."""
    cells = np.stack(np.meshgrid(np.arange(4, 64, 8), np.arange(4, 64, 8))).reshape(1, 2, 64)
    constants = {
        "colours": np.tile(np.float32([[1, -1, -1], [-1, -1, 1]])[..., None, None] / 6, (8, 8)),
        "bias": np.float32([-6, -7]),
        "boxes": np.concatenate([cells, np.full((1, 2, 64), 8)], 1).astype(np.float32),
        "rows": np.int64([1, 2, 64]),
    }
    nodes = [
        helper.make_node("Conv", ["image", "colours", "bias"], ["logits"], strides=[8, 8]),
        *(helper.make_node(kind, reads, [to], **options) for kind, reads, to, options in ending),
    ]
    graph = helper.make_graph(
        nodes,
        "finder",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 64, 64])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


_DETECTOR = [
    ("Sigmoid", ["logits"], "maps", {}),
    ("Reshape", ["maps", "rows"], "scores", {}),
    ("Concat", ["boxes", "scores"], "out", {"axis": 1}),
]
_CLASSIFIER = [("GlobalAveragePool", ["logits"], "means", {}), ("Flatten", ["means"], "out", {})]


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """ONNX files, calibration images, labels, and scene.ppm with one red and one blue cell."""
    folder = tmp_path_factory.mktemp("workspace")
    onnx.save(_colour_finder(_DETECTOR, [1, 6, 64]), folder / "yolov8.onnx")
    onnx.save(_colour_finder(_DETECTOR, [1, 6, 64]), folder / "raw.onnx")
    onnx.save(_colour_finder(_CLASSIFIER, [1, 2]), folder / "classifier.onnx")
    (folder / "labels.txt").write_text("red\nblue\n")

    (folder / "calibration").mkdir()
    rng = np.random.default_rng(0)
    for index in range(16):
        cells = 255 * (rng.random((8, 8, 3)) < rng.random(3)).astype(np.uint8)
        Image.fromarray(cells.repeat(8, 0).repeat(8, 1)).save(folder / f"calibration/{index}.png")

    scene = rng.integers(0, 8, (128, 256, 3), dtype=np.uint8)
    scene[32:64, 64:96, 0] = scene[96:128, 192:224, 2] = 255
    Image.fromarray(scene).save(folder / "scene.ppm")
    return folder


@pytest.fixture(scope="session")
def bundle(workspace):
    """Exports the model with that head."""

    @functools.cache
    def bundle(head, target):
        return export_model(
            workspace / f"{head}.onnx",
            target,
            workspace / f"{head}-{target}",
            calib=workspace / "calibration",
            effort="fast",
            head=head,
            labels=None if head == "raw" else workspace / "labels.txt",
            mean=[0],
            std=[1],
        )

    return bundle
