"""LiteRT, or its predecessor tflite-runtime, which is all that 32-bit boards have."""

from __future__ import annotations

import importlib
import importlib.util
import re
from pathlib import Path
from typing import Any, Callable, Sequence

import numpy as np

from ...core.arrays import Array
from ...core.errors import missing_extra
from ..bundle import Bundle
from ..engine import Contents, Engine, EngineInfo
from ..machine import Machine
from ..manifest import Target, count_operators
from ..spec import Precision, Tensor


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

    @classmethod
    def _package(cls) -> str:
        package = next(filter(importlib.util.find_spec, cls.modules), None)
        if package is None:
            raise missing_extra("ai-edge-litert", cls.extra)
        return package

    @classmethod
    def _open(cls, file: Path, threads: int | None = None) -> Any:
        module = importlib.import_module(f"{cls._package()}.interpreter")
        return module.Interpreter(model_path=str(file), num_threads=threads)

    @classmethod
    def read(cls, file: Path) -> Contents:
        model = cls._open(file)
        types = {t["index"]: np.dtype(t["dtype"]).name for t in model.get_tensor_details()}
        return Contents(
            tuple(map(_tensor, model.get_input_details())),
            tuple(map(_tensor, model.get_output_details())),
            count_operators(
                (op["op_name"], types.get(next(iter(op["outputs"]), -1), "").replace("float", "fp"))
                for op in model._get_ops_details()
            ),
        )

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        package, self._interpreter = (
            self._package(),
            self._open(bundle.model_files[0], self.threads),
        )
        self._places = [tensor["index"] for tensor in self._interpreter.get_input_details()]
        for place, tensor in zip(self._places, self._inputs):
            self._interpreter.resize_tensor_input(place, tensor.stored_shape)
        self._interpreter.allocate_tensors()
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


def _tensor(details: dict[str, Any]) -> Tensor:
    scale, zero_point = details["quantization"]
    shape, dtype = tuple(details["shape_signature"].tolist()), np.dtype(details["dtype"]).name
    return Tensor(details["name"], shape, dtype, scale=scale or None, zero_point=zero_point)


ENGINE = TfliteEngine
