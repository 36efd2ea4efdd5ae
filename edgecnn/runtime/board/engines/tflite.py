"""LiteRT, or its predecessor tflite-runtime, which is all that 32-bit boards have."""

from __future__ import annotations

import importlib
import importlib.util

from ..bundle import Bundle
from ..errors import missing_extra
from ..spec import Array
from .base import Engine, EngineInfo


class TfliteEngine(Engine):
    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        package = next(filter(importlib.util.find_spec, ["ai_edge_litert", "tflite_runtime"]), None)
        if package is None:
            raise missing_extra("ai-edge-litert", "arm")
        self._interpreter = importlib.import_module(f"{package}.interpreter").Interpreter(
            model_path=str(bundle.model_files[0]), num_threads=self.threads
        )
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        version = importlib.import_module(package).__version__
        self.info = EngineInfo(
            package.replace("_", "-"), version, "CPU", bundle.manifest.precision, self.threads
        )

    def _run(self, stored: Array) -> list[Array]:
        self._interpreter.set_tensor(self._input, stored)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]
