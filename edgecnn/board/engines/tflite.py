"""LiteRT, or its predecessor tflite-runtime, which is all that 32-bit boards have."""

from __future__ import annotations

import importlib
import importlib.util
import re
from typing import Callable, Sequence

from ...core.arrays import Array
from ...core.errors import missing_extra
from ..bundle import Bundle
from ..engine import Engine, EngineInfo
from ..machine import Machine
from ..manifest import Target
from ..spec import Precision


class TfliteEngine(Engine):
    runtime, files, extra = "tflite", ("model.tflite",), "arm"
    modules = ("ai_edge_litert", "tflite_runtime")
    precisions = (Precision.INT8, Precision.FP32)
    probe = 'importlib.import_module(module.__name__ + ".interpreter"); ' + Engine.probe

    @classmethod
    def made_for(cls, target: Target, machine: Machine) -> bool:
        pi = re.fullmatch(r"rpi(\d)", target.name)
        return machine.is_arm and (pi is None or f"Pi {pi[1]}" in (machine.board or ""))

    @classmethod
    def how_to_install(cls, machine: Machine, pip: Callable[[str], str]) -> str:
        """LiteRT has no wheels for 32-bit ARM or Python 3.9, and its predecessor needs numpy 1."""
        old = machine.arch.startswith("armv") or re.match(r"3\.\d\b", machine.python)
        return pip("tflite-runtime 'numpy<2'" if old else "ai-edge-litert")

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        package = next(filter(importlib.util.find_spec, self.modules), None)
        if package is None:
            raise missing_extra("ai-edge-litert", self.extra)
        self._interpreter = importlib.import_module(f"{package}.interpreter").Interpreter(
            model_path=str(bundle.model_files[0]), num_threads=self.threads
        )
        self._interpreter.allocate_tensors()
        self._places = [tensor["index"] for tensor in self._interpreter.get_input_details()]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        version = importlib.import_module(package).__version__
        self.info = EngineInfo(
            package.replace("_", "-"), version, "CPU", bundle.manifest.precision, self.threads
        )

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        for place, array in zip(self._places, stored):
            self._interpreter.set_tensor(place, array)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]


ENGINE = TfliteEngine
