"""Building a TensorRT engine from a bundle, and keeping it in the user's cache.

The builder's callbacks derive from TensorRT's own classes, so they are made once it is imported.
"""

from __future__ import annotations

import hashlib
import importlib
import logging
import platform
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from ....core import progress
from ....core.errors import EdgeCNNError
from ....core.files import cache_folder, sha256, write_atomically
from ...bundle import Bundle
from ...engine import Unavailable
from ...scales import SCALES, as_cache
from ...spec import Precision
from ..onnxruntime import OnnxRuntimeEngine
from .cuda import Gpu
from .options import WORKSPACE_MIB, options_for, parse_version

log = logging.getLogger(__name__)

_BUILDING = "Building the engine"


def on_jetson() -> bool:
    return Path("/etc/nv_tegra_release").exists()


def repair(error: str) -> str:
    if "libnvdla_compiler" in error:
        return "Run on the Jetson: sudo apt install nvidia-l4t-dla-compiler"
    if "numpy" in error.lower():
        return "JetPack's modules need numpy 1. Run there: pip install 'numpy<2'"
    return "Install what that names, or on a Jetson run: sudo apt install nvidia-jetpack"


def _missing(message: str) -> Unavailable:
    """On a Jetson this is a fault to put right, which a stand-in would hide."""
    return Unavailable(message, None if on_jetson() else OnnxRuntimeEngine)


class TensorRt:
    """The installed TensorRT, 8.5 or later, and the GPU that it builds for."""

    def __init__(self) -> None:
        try:
            self.module: Any = importlib.import_module("tensorrt")
        except ImportError as error:
            if isinstance(error, ModuleNotFoundError) and error.name == "tensorrt":
                raise _missing(
                    "TensorRT is not installed here. Run this on the Jetson, where it comes from "
                    "JetPack; a virtual environment there needs --system-site-packages to see it."
                ) from error
            raise _missing(
                f"TensorRT is installed, but cannot be imported: {error}. {repair(str(error))}"
            ) from error
        try:
            self.gpu = Gpu()
        except (OSError, EdgeCNNError) as error:
            raise _missing(
                f"There is no usable NVIDIA GPU here ({error}). Run this on the Jetson."
            ) from error
        self.version: str = self.module.__version__
        if parse_version(self.version) < (8, 5):
            raise _missing(
                f"TensorRT {self.version} is older than 8.5. Build with the trtexec line that "
                "`edgecnn inspect` shows."
            )
        self.logger = self.module.Logger(self.module.Logger.WARNING)
        # Only the parser does this itself, and a cached engine may need a plugin such as RoiAlign.
        self.module.init_libnvinfer_plugins(self.logger, "")

    def cache_file(self, bundle: Bundle) -> Path:
        """An engine is only good for one model, precision, GPU, platform and TensorRT version."""
        manifest = bundle.manifest
        key = (
            manifest.files.get("model.onnx") or sha256(bundle.model_files[0]),
            str(manifest.precision),
            manifest.fp32_layers,
            manifest.target.device,
            manifest.files.get(SCALES) or (bundle.scales() if manifest.has_scales else None),
            self.gpu.name,
            platform.machine(),
            self.version,
        )
        name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return cache_folder() / "engines" / f"{name}.engine"

    def build(self, bundle: Bundle) -> Path:
        """Build the engine into the cache, replacing any that is there."""
        log.info("Building the TensorRT engine for %s. This can take minutes.", self.gpu.name)
        file = self.cache_file(bundle)
        write_atomically(file, memoryview(self._serialize(bundle)))
        return file

    def _serialize(self, bundle: Bundle) -> Any:
        trt, manifest = self.module, bundle.manifest
        version = parse_version(self.version)
        options = options_for(self.version, manifest)
        creation = 0
        if version < (10,):
            creation = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
        elif options.strongly_typed:
            creation = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        builder = trt.Builder(self.logger)
        network = builder.create_network(creation)
        parser = trt.OnnxParser(network, self.logger)
        model = bundle.read("model.onnx")
        if not parser.parse(model):
            reasons = "; ".join(str(parser.get_error(i)) for i in range(parser.num_errors))
            raise EdgeCNNError(
                f"TensorRT {self.version} cannot read '{bundle.model_files[0]}': {reasons}. "
                "Export for the devices.yaml entry that fits this board."
            )
        config = builder.create_builder_config()
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_MIB << 20)
        for flag in options.flags:
            config.set_flag(getattr(trt.BuilderFlag, flag))
        if manifest.precision is Precision.FP32:
            config.clear_flag(trt.BuilderFlag.TF32)
        if options.pinned:
            config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
            for layer in map(network.get_layer, range(network.num_layers)):
                if layer.name in options.pinned:
                    layer.precision = trt.float32
                    layer.set_output_type(0, trt.float32)
        if options.dla:
            self._use_dla(builder, config, bundle)
        with self._timing_cache(config), reporting(trt, config):
            plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise EdgeCNNError(
                f"TensorRT {self.version} could not build an engine for {self.gpu.name}. "
                "The verbose output gives its reason; on a small board, free some memory first."
            )
        return plan

    def _use_dla(self, builder: Any, config: Any, bundle: Bundle) -> None:
        trt = self.module
        if not builder.num_DLA_cores:
            raise EdgeCNNError(
                f"{self.gpu.name} has no DLA that TensorRT {self.version} can use. Export for the "
                "entry that `edgecnn doctor` names first."
            )
        config.default_device_type, config.DLA_core = trt.DeviceType.DLA, 0
        config.set_flag(trt.BuilderFlag.GPU_FALLBACK)
        if bundle.manifest.has_scales:
            config.int8_calibrator = calibrator(trt, as_cache(bundle.scales(), self.version))

    @contextmanager
    def _timing_cache(self, config: Any) -> Iterator[None]:
        """The kernels' times from earlier builds, which spare a later one most of its work."""
        key = repr((self.gpu.name, platform.machine(), self.version)).encode()
        file = cache_folder() / "engines" / f"{hashlib.sha256(key).hexdigest()[:32]}.timings"
        for content in (file.read_bytes() if file.exists() else b"", b""):  # it may be damaged
            cache = config.create_timing_cache(content)
            if cache is not None and config.set_timing_cache(cache, False):
                break
        yield
        write_atomically(file, bytes(config.get_timing_cache().serialize()))


def calibrator(trt: Any, cache: bytes) -> Any:
    class Stored(trt.IInt8EntropyCalibrator2):  # type: ignore[misc]
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: list[str]) -> None:
            return None

        def read_calibration_cache(self) -> bytes:
            return cache

        def write_calibration_cache(self, content: bytes) -> None:
            return None

    return Stored()


@contextmanager
def reporting(trt: Any, config: Any) -> Iterator[None]:
    """TensorRT 8 does not tell how far it has come."""
    if not hasattr(trt, "IProgressMonitor"):
        with progress.stage(_BUILDING):
            yield
        return
    phases: dict[str, list[float]] = {}  # where each begins, one step's share, and the steps done

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            start, share, steps = phases.get(parent_phase or "", (0, 1, 0))
            phases[phase_name] = [start + share * steps, share / max(num_steps, 1), 0]

        def step_complete(self, phase_name: str, step: int) -> bool:
            if phase_name in phases:
                start, share, _ = phases[phase_name]
                phases[phase_name][2] = step + 1
                done(min(start + share * (step + 1), 1))
            return True

        def phase_finish(self, phase_name: str) -> None:
            phases.pop(phase_name, None)

    with progress.percent_bar(_BUILDING) as done:
        config.progress_monitor = Monitor()
        yield
