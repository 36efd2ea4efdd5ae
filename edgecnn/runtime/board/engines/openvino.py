"""OpenVINO on a CPU, or on the GPU or NPU that the target names."""

from __future__ import annotations

from ..bundle import Bundle
from ..errors import require
from ..spec import Array
from .base import Engine, EngineInfo


class OpenVinoEngine(Engine):
    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        ov = require("openvino", "intel")
        core = ov.Core()
        precision = bundle.manifest.precision
        wanted = bundle.manifest.target.device or "CPU"
        present = wanted == "CPU" or any(d.startswith(wanted) for d in core.available_devices)
        device = wanted if present else "CPU"
        config: dict[str, object] = {"PERFORMANCE_HINT": "LATENCY"}
        if device == "CPU":
            config["INFERENCE_NUM_THREADS"] = self.threads
        if device == "CPU" or precision == "fp32":
            config["INFERENCE_PRECISION_HINT"] = "f32"  # or a CPU that has bf16 would use it
        self._compiled = core.compile_model(str(bundle.model_files[0]), device, config)
        self._request = self._compiled.create_infer_request()
        self._input = self._request.get_input_tensor().data
        if precision != "int8":
            hint = self._compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
            precision = {"f32": "fp32", "f16": "fp16"}.get(hint, hint)
        self.info = EngineInfo(
            "openvino",
            ov.get_version().split("-")[0],
            device,
            precision,
            self._compiled.get_property("INFERENCE_NUM_THREADS") if device == "CPU" else None,
            stand_in=not present,
        )

    def _run(self, stored: Array) -> list[Array]:
        self._input[...] = stored
        return list(self._request.infer().to_tuple())
