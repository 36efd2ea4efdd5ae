"""Other Pythons, which stand in for boards. `.ci/boards` sets them up.

Each function gives a command that takes Python's own arguments. They prove results, never speed.
"""

import json
import shutil
import subprocess
from pathlib import Path

import needs
import numpy as np

import edgecnn
from edgecnn.board.bundle import open_bundle

TOOLS = Path(__file__).parents[1] / ".tools"
ARM_RUNTIMES = ("ai-edge-litert", "tflite-runtime")

_RUN_REFERENCES = """
import json, sys
from sent.board.bundle import open_bundle
from sent.board.engine import open_engine
results = []
for path in sys.argv[1:]:
    engine = open_engine(open_bundle(path), 1, stand_in=True)
    outputs = engine.run(engine.bundle.reference()[0])
    results.append([engine.info.runtime, [output.tolist() for output in outputs]])
print(json.dumps(results))
"""


def folder(name):
    if not (TOOLS / name / "ready").exists():
        needs.unavailable(f"run .ci/boards to set up {name}")
    return TOOLS / name


def old_python(runtimes="tflite"):
    """Python 3.8 with numpy and either `tflite` (2.14) or `intel` (OpenVINO, ONNX Runtime)."""
    return [str(folder(f"python3.8-{runtimes}") / "bin" / "python")]


def emulated_arm(runtime="tflite-runtime"):
    """Python on aarch64 under qemu, with one of ARM_RUNTIMES."""
    root = folder("aarch64")
    return [
        *("env", "-u", "OPENBLAS_CORETYPE", "-u", "OPENBLAS_L2_SIZE", "-u", "LD_PRELOAD"),
        f"PYTHONPATH={root / runtime}",
        *(needs.program("qemu-aarch64-static"), "-cpu", "cortex-a72", "-L", str(root)),
        str(root / "usr" / "bin" / "python3.11"),
    ]


def pi_os():
    """32-bit Pi OS under qemu: Debian's Python 3.11 and numpy, with tflite-runtime."""
    root = folder("armhf")
    libraries = ":".join(f"{root}/usr/lib/arm-linux-gnueabihf/{x}" for x in ("blas", "lapack"))
    return [
        *("env", "-u", "LD_PRELOAD", f"PYTHONPATH={root}/tflite-runtime"),
        *(needs.program("qemu-arm-static"), "-cpu", "cortex-a15", "-L", str(root)),
        *("-E", f"LD_LIBRARY_PATH={libraries}", str(root / "usr" / "bin" / "python3.11")),
    ]


def jetpack(lab, name, number, tensorrt=None):
    """A board with that JetPack's Python and numpy. TensorRT is a stand-in of the version
    `tensorrt`, or else the board has only a stand-in for trtexec."""
    python = folder({4: "python3.6", 5: "jetpack5", 6: "jetpack6"}[number]) / "bin" / "python"
    path = f"PYTHONPATH={lab.folder / name}:{Path(__file__).parent}"
    board = lab.add(name, ["env", path, python])
    if tensorrt:
        text = f"import tensorrt_stand_in\ntensorrt_stand_in.on_a_board({tensorrt!r})\n"
        (board.folder / "tensorrt.py").write_text(text)
    else:
        program = Path(__file__).parent / "benchmark/trtexec_stand_in.py"
        board.add_program("trtexec", ["env", path, folder("jetpack5") / "bin/python", program])
    return board


def run_references(python, bundles, place):
    """Run each bundle's reference input there, with a copy of the board-side code alone.

    Yields the runtime's name, and the float outputs there and at export.
    """
    for part in ("core", "board"):
        code = Path(edgecnn.__file__).parent / part
        shutil.copytree(code, place / "sent" / part, dirs_exist_ok=True)
    paths = [str(Path(bundle).resolve()) for bundle in bundles]
    done = subprocess.run(
        [*python, "-c", _RUN_REFERENCES, *paths], cwd=place, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for path, (runtime, outputs) in zip(paths, json.loads(done.stdout), strict=True):
        bundle = open_bundle(path)
        there, here = (
            [t.decode(np.array(x)) for t, x in zip(bundle.manifest.outputs, side, strict=True)]
            for side in (outputs, bundle.reference()[1])
        )
        yield runtime, there, here
