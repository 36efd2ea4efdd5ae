"""TensorRT 8.5 to 11, through the calls that all of them share: tensor names and execution v3."""

from __future__ import annotations

import re
import shlex
from typing import Callable, Iterator, Sequence

import numpy as np

from ....core.arrays import Array, Feed
from ....core.errors import EdgeCNNError, option
from ...bundle import Bundle
from ...engine import Engine, EngineInfo, Installed, Step, median_steps
from ...machine import Machine
from ...manifest import DLA, Manifest, Target
from ...scales import SCALES
from .build import TensorRt, repair
from .jetsons import jetson_entries
from .misread import check_half_constants
from .options import TIE, parse_version


class TensorRtEngine(Engine):
    runtime, files, modules = "tensorrt", ("model.onnx",), ("tensorrt",)
    more_files = (SCALES,)
    processor, builds = "GPU", True

    @classmethod
    def made_for(cls, target: Target, machine: Machine) -> bool:
        return machine.l4t is not None

    @classmethod
    def how_to_install(cls, machine: Machine, pip: Callable[[str], str]) -> str:
        if machine.l4t is None:
            return f"It comes with JetPack, on a Jetson: give {option('host')} with one."
        return (
            "Run there: sudo apt install nvidia-jetpack. A virtual environment sees it only if "
            "made with --system-site-packages."
        )

    @classmethod
    def how_to_repair(cls, error: str) -> str:
        return repair(error)

    @classmethod
    def check_known_faults(cls, bundle: Bundle) -> None:
        check_half_constants(bundle, str(bundle.manifest.target.version))

    @classmethod
    def entries_for(cls, machine: Machine, found: Installed) -> list[str]:
        return jetson_entries(machine, found.version, found.entries)

    @classmethod
    def too_old(cls, version: str) -> str | None:
        return "Upgrade to TensorRT 8.5 or later." if parse_version(version) < (8, 5) else None

    @classmethod
    def facts(cls, manifest: Manifest) -> Iterator[tuple[str, str]]:
        layers: dict[str, list[str]] = {}
        for fallback in manifest.fallbacks:
            layers.setdefault(fallback.reason, []).append(fallback.layer)
        lines = (f"{', '.join(names)}: {reason}" for reason, names in layers.items())
        if manifest.target.device == DLA:
            yield "on the GPU", "\n".join(lines) or "no layer, by NVIDIA's stated limits"

    @classmethod
    def next_step(cls, bundle: Bundle) -> str | None:
        manifest, folder = bundle.manifest, shlex.quote(bundle.path.name)
        if manifest.verification and manifest.verification.runtime.startswith(cls.runtime):
            return None  # this machine has built it
        command = f"edgecnn build {folder}"
        if "--workspace" in str(manifest.trtexec):  # JetPack 4, whose Python is too old for edgecnn
            command = f"cd {folder} && {cls.build_by_hand(manifest)}"
        start = "The TensorRT engine is built on the board. Copy the bundle there, and run"
        return f"{start}:\n  {command}"

    @classmethod
    def build_by_hand(cls, manifest: Manifest) -> str | None:
        return manifest.trtexec and f"{manifest.trtexec} && {TIE}"

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        self._tensorrt = tensorrt = TensorRt()
        self._runtime = tensorrt.module.Runtime(tensorrt.logger)  # must outlive the engine
        if bundle.manifest.target.device == DLA and self._runtime.num_DLA_cores:
            self._runtime.DLA_core = 0
        self.file = tensorrt.cache_file(bundle)
        self._engine = None
        if self.file.exists():
            self._engine = self._runtime.deserialize_cuda_engine(self.file.read_bytes())
        if self._engine is None:  # not built yet, or damaged
            tensorrt.build(bundle)
            self._engine = self._runtime.deserialize_cuda_engine(self.file.read_bytes())
        context = None if self._engine is None else self._engine.create_execution_context()
        if context is None:
            raise EdgeCNNError(
                "TensorRT built the engine but could not load it. Free some GPU memory. The "
                "verbose output gives its reason."
            )
        self._context = context
        self._addresses = {}
        for tensor in (*bundle.manifest.inputs, *bundle.manifest.outputs):
            size = int(np.prod(tensor.shape)) * np.dtype(tensor.dtype).itemsize
            self._addresses[tensor.name] = tensorrt.gpu.allocate(size)
            if not context.set_tensor_address(tensor.name, self._addresses[tensor.name]):
                raise EdgeCNNError(
                    f"The engine has no tensor '{tensor.name}'. Delete '{self.file}', and it "
                    "will be built again."
                )
        device = processor_name(bundle.manifest.target, tensorrt.gpu.name)
        self.info = EngineInfo(
            "tensorrt", tensorrt.version, device, bundle.manifest.precision, None
        )

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        gpu, manifest = self._tensorrt.gpu, self.bundle.manifest
        stored = list(map(np.ascontiguousarray, stored))
        outputs = [np.empty(tensor.shape, tensor.dtype) for tensor in manifest.outputs]
        gpu.activate()
        for tensor, array in zip(self._inputs, stored):
            gpu.upload(self._addresses[tensor.name], array)
        if not self._context.execute_async_v3(gpu.stream):
            raise EdgeCNNError("TensorRT could not run the engine. The verbose output says why.")
        for tensor, output in zip(manifest.outputs, outputs):
            gpu.download(output, self._addresses[tensor.name])
        gpu.wait()
        return outputs

    def profile(self, stored: Feed, calls: int) -> list[Step]:
        steps = []

        class Profiler(self._tensorrt.module.IProfiler):  # type: ignore[misc,name-defined]
            def report_layer_time(self, layer_name: str, ms: float) -> None:
                steps.append(tensorrt_step(layer_name, ms))

        # A context cannot be rid of its profiler, which makes every call wait for the GPU.
        engine = TensorRtEngine(self.bundle, None)
        engine._context.profiler = profiler = Profiler()
        for _ in range(calls):
            engine.run(stored)
        del engine, profiler  # in this order, since the context points to the profiler
        return median_steps(steps)


def processor_name(target: Target, gpu: str) -> str:
    return f"the DLA of {gpu}" if target.device == DLA else gpu


def tensorrt_step(name: str, ms: float) -> Step:
    """TensorRT names a fused layer by joining its parts' names, as in `a + PWN(b, c)`."""
    if name.startswith("Reformatting"):
        return Step(name, "Reformat", ms, ())
    return Step(name, "", ms, tuple(re.findall(r"[\w./]+", name)))


ENGINE = TensorRtEngine
