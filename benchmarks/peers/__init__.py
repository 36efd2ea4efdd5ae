"""Exporting with the vendors' own tools, each in a process of its own. `make peers` installs them.

A peer gets its calibration images already preprocessed, which spares it work that we do.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import edgecnn  # noqa: F401  (turns the runtimes' telemetry off before they are imported)

# isort: split
import numpy as np
import onnx_ir as ir
import onnxruntime
import onnxscript.optimizer
import openvino
from ai_edge_litert.interpreter import Interpreter

from edgecnn.board.spec import Preprocessing
from edgecnn.core.arrays import Array
from edgecnn.data.samples import Sample
from edgecnn.export.source import open_source
from edgecnn.runtime.preprocess import preprocess

ROOT = Path(__file__).resolve().parents[2]
TITLES = {
    "litert": "litert-torch",
    "nncf": "NNCF",
    "nncf:mixed": "NNCF, preset mixed",
    "onnxruntime": "ONNX Runtime",
}
_FILES = {"litert": "model.tflite", "nncf": "model.xml", "onnxruntime": "model.onnx"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float


def measured(command: Sequence[object], log: Path) -> Cost:
    """The wall time and the peak resident memory of a command."""
    # A child starts with its parent's peak, so a small process stands between the two.
    meter = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:], stdout=2); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
    )
    start = time.perf_counter()
    with log.open("w") as errors:
        done = subprocess.run(
            [sys.executable, "-c", meter, *map(str, command)],
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, "NNCF_CI": "1"},  # NNCF's telemetry is off
        )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{log.read_text()[-2000:]}")
    return Cost(time.perf_counter() - start, int(done.stdout) * 1024 / 1e9)


def python(peer: str) -> Path | None:
    if peer == "onnxruntime":
        return Path(sys.executable)
    folder = ROOT / ".tools" / "peers" / peer.partition(":")[0]
    return folder / "bin" / "python" if (folder / "ready").exists() else None


class Subject:
    """One model and its calibration images, laid out in `folder` as the peers take them."""

    def __init__(
        self,
        model: str,
        weights: str | None,
        spec: Preprocessing,
        samples: Sequence[Sample],
        folder: Path,
    ) -> None:
        self._model, self._weights, self._spec, self._folder = model, weights, spec, folder
        (folder / "images").mkdir(parents=True)
        for index, sample in enumerate(samples):
            np.save(folder / "images" / f"{index}.npy", preprocess(sample.pixels(), spec))

    def export(self, peer: str) -> tuple[Path, Cost]:
        folder, source = self._folder, [self._folder / "float.onnx"]
        peer, *preset = peer.split(":")
        if peer == "litert":
            source = [self._model, self._weights or ""]
        elif not source[0].exists():
            traced = open_source(self._model, self._weights, {"": self._spec.shape}).to_onnx()
            ir.save(onnxscript.optimizer.optimize(traced), source[0])
        script, file = Path(__file__).with_name(f"with_{peer}.py"), folder / _FILES[peer]
        command = [python(peer), script, folder / "images", file, *source, *preset]
        return file, measured(command, folder / f"{peer}.log")


@dataclass(frozen=True)
class Runner:
    """`infer` goes from a float NCHW image to float outputs. `invoke` only runs the model."""

    infer: Callable[[Array], list[Array]]
    invoke: Callable[[], object]


def runner(file: Path, threads: int = 1) -> Runner:
    """The same calls for a file of ours and for a peer's."""
    return {".tflite": _tflite, ".xml": _openvino, ".onnx": _onnx}[file.suffix](str(file), threads)


def _tflite(file: str, threads: int) -> Runner:
    model = Interpreter(model_path=file, num_threads=threads)
    model.allocate_tensors()
    [source], [result] = model.get_input_details(), model.get_output_details()

    def infer(image: Array) -> list[Array]:
        scale, zero = source["quantization"]
        stored = np.clip(np.rint(image / scale) + zero, -128, 127).astype(np.int8)
        model.set_tensor(source["index"], stored.transpose(0, 2, 3, 1))
        model.invoke()
        scale, zero = result["quantization"]
        return [(np.float32(model.get_tensor(result["index"])) - zero) * scale]

    return Runner(infer, model.invoke)


def _openvino(file: str, threads: int) -> Runner:
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(file, "CPU", config).create_infer_request()
    return Runner(lambda image: list(request.infer([image]).to_tuple()), request.infer)


def _onnx(file: str, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options)
    blank = {"input": np.zeros(session.get_inputs()[0].shape, np.float32)}
    return Runner(
        lambda image: session.run(None, {"input": image}), lambda: session.run(None, blank)
    )


def data(name: str) -> Path:
    root = os.environ.get("EDGECNN_TEST_DATA")
    return (
        Path(root, name) if root else sys.exit("Set EDGECNN_TEST_DATA: see docs/architecture.md.")
    )
