"""ONNX Runtime on the CPU: the `onnx` target, and the stand-in for TensorRT."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Sequence

from ...core.arrays import Array, Feed, arrays_of
from ...core.errors import require
from ..bundle import Bundle
from ..engine import Engine, EngineInfo, Step, median_steps
from ..spec import Precision

_KERNEL = "_kernel_time"


class OnnxRuntimeEngine(Engine):
    runtime, files, modules, extra = "onnxruntime", ("model.onnx",), ("onnxruntime",), "onnx"
    precisions = (Precision.FP32,)

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        ort = require("onnxruntime", "onnx")
        stand_in = bundle.manifest.target.runtime != self.runtime
        options = ort.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 3
        if stand_in:
            # Compute Q/DQ as written. ONNX Runtime's own int8 kernels saturate without VNNI.
            options.add_session_config_entry("session.disable_quant_qdq", "1")
            # Packing keeps a second copy of every dense layer's weights.
            options.add_session_config_entry("session.disable_prepacking", "1")
        self._session = ort.InferenceSession(
            str(bundle.model_files[0]), options, providers=["CPUExecutionProvider"]
        )
        self._names = [tensor.name for tensor in bundle.manifest.inputs]
        self._outputs = [tensor.name for tensor in bundle.manifest.outputs]
        self.info = EngineInfo(
            "onnxruntime", ort.__version__, "CPU", "fp32", self.threads, stand_in
        )

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        return list(self._session.run(self._outputs, dict(zip(self._names, stored))))

    def profile(self, stored: Feed, calls: int) -> list[Step]:
        ort = require("onnxruntime", "onnx")
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.enable_profiling = self.threads, True
        with tempfile.TemporaryDirectory() as folder:
            options.profile_file_prefix = str(Path(folder) / "profile")
            session = ort.InferenceSession(
                str(self.bundle.model_files[0]), options, providers=["CPUExecutionProvider"]
            )
            for _ in range(calls):
                session.run(None, dict(zip(self._names, arrays_of(stored))))
            events = json.loads(Path(session.end_profiling()).read_bytes())
        return median_steps(
            Step(name, event["args"]["op_name"], event["dur"] / 1e3, (name,))
            for event in events
            if event["name"].endswith(_KERNEL)
            for name in [event["name"][: -len(_KERNEL)]]
        )


ENGINE = OnnxRuntimeEngine
