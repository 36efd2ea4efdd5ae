"""LiteRT, or its predecessor tflite-runtime, which is all that 32-bit boards have."""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from ....core.arrays import Array, Feed
from ....core.errors import missing_extra, option
from ....core.progress import track
from ...bundle import Bundle
from ...engine import Contents, Engine, EngineInfo, Installed, Step, Unavailable
from ...machine import Machine
from ...manifest import Manifest, Target, count_operators
from ...spec import Precision, Tensor
from ...timing import brief_median
from . import delegate
from .single_operator import single_operator_model

_WITH_NPU = ("imx8mp", "imx93")
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


class TfliteEngine(Engine):
    runtime, files = "tflite", ("model.tflite",)
    extra = "arm" if sys.maxsize > 2**32 else "arm32"
    modules = ("ai_edge_litert", "tflite_runtime")
    precisions, delegates = (Precision.INT8, Precision.FP32), True
    probe = 'importlib.import_module(module.__name__ + ".interpreter"); ' + Engine.probe

    @classmethod
    def made_for(cls, target: Target, machine: Machine) -> bool:
        pi = re.fullmatch(r"rpi(\d)", target.name)
        return machine.is_arm and (pi is None or pi[1] == machine.pi)

    @classmethod
    def how_to_install(cls, machine: Machine, pip: Callable[[str], str]) -> str:
        """LiteRT has no wheels for 32-bit ARM or Python 3.9, and its predecessor needs numpy 1."""
        minor = int(machine.python.split(".")[1])
        if machine.bits == 32 and minor > 11:
            return "No TFLite runtime exists for 32-bit Python after 3.11. Install a 64-bit system."
        old = machine.bits == 32 or minor < 10
        return pip("tflite-runtime 'numpy<2'" if old else "ai-edge-litert")

    @classmethod
    def _package(cls) -> str:
        package = next(filter(importlib.util.find_spec, cls.modules), None)
        if package is None:
            raise missing_extra("ai-edge-litert", cls.extra)
        return package

    @classmethod
    def _module(cls) -> Any:
        return importlib.import_module(f"{cls._package()}.interpreter")

    @classmethod
    def _open(cls, content: bytes, threads: int | None = None, *delegates: Any) -> Any:
        return cls._module().Interpreter(
            model_content=content, num_threads=threads, experimental_delegates=list(delegates)
        )

    @classmethod
    def read(cls, file: Path) -> Contents:
        model = cls._open(file.read_bytes())
        types = {t["index"]: np.dtype(t["dtype"]).name for t in model.get_tensor_details()}
        return Contents(
            tuple(map(_tensor, model.get_input_details())),
            tuple(map(_tensor, model.get_output_details())),
            count_operators(
                (op["op_name"], types.get(next(iter(op["outputs"]), -1), "").replace("float", "fp"))
                for op in model._get_ops_details()
            ),
        )

    @classmethod
    def entries_for(cls, machine: Machine, found: Installed) -> list[str]:
        own = f"rpi{machine.pi}"
        npus = [machine.soc] if machine.soc in _WITH_NPU else []
        return [*npus, own if own in found.entries else "arm"] if machine.is_arm else []

    @classmethod
    def facts(cls, manifest: Manifest) -> Iterator[tuple[str, str]]:
        if library := manifest.target.delegate:
            ran = manifest.verification and PurePath(library).name in manifest.verification.runtime
            rest = f", which is not here and so not verified. Add {option('host')} with its board."
            yield "delegate", library + ("" if ran else rest)

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        package, self._content = self._package(), bundle.read(self.files[0])
        self._interpreter = self._open(self._content, self.threads, *self._delegates())
        device = "CPU"
        if bundle.delegate:
            device = delegate.described(bundle.delegate, self._interpreter)
        ends = (self._interpreter.get_input_details(), self._interpreter.get_output_details())
        self._check_ends(*(list(map(_tensor, each)) for each in ends))
        self._places = [tensor["index"] for tensor in self._interpreter.get_input_details()]
        for place, tensor in zip(self._places, self._inputs):
            self._interpreter.resize_tensor_input(place, tensor.stored_shape)
        self._interpreter.allocate_tensors()
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        version = importlib.import_module(package).__version__
        self.info = EngineInfo(
            package.replace("_", "-"), version, device, bundle.manifest.precision, self.threads
        )

    def _delegates(self) -> list[Any]:
        library, asked = self.bundle.delegate, self.bundle.other_delegate
        try:
            return [delegate.load(self._module(), library)] if library else []
        except ValueError as error:
            raise Unavailable(
                f"The delegate '{library}' cannot be loaded: {' '.join(str(error).split())}. "
                f"Install it, or give its path to {option('delegate')}.",
                None if asked else _on_the_cpu,
            ) from error

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        for place, array in zip(self._places, stored):
            self._interpreter.set_tensor(place, array)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]

    def profile(self, stored: Feed, calls: int) -> list[Step] | None:
        """Python cannot reach its profiler, so each operator is timed as a model of its own. That
        would say nothing of a delegate, which compiles many as one."""
        if self.bundle.delegate:
            return None
        content, layers = self._content, self.bundle.manifest.layers
        whole = self._open(content)
        operators, tensors = whole._get_ops_details(), self._interpreter.get_tensor_details()
        by_index = {tensor["index"]: tensor for tensor in tensors}
        computed = {*self._places, *(int(index) for op in operators for index in op["outputs"])}
        weighted = [op["index"] for op in operators if op["op_name"] in _WEIGHTED]
        # A layer that applies its activation bears that one's name, but the order is the same.
        names = dict(zip(weighted, layers)) if len(weighted) == len(layers) else {}
        steps = []
        for op in track(operators, "Profiling", len(operators)):
            inputs = [x for x in dict.fromkeys(map(int, op["inputs"])) if x in computed]
            model = single_operator_model(content, op["index"], inputs, op["outputs"])
            single = self._open(model, self.threads)
            for index in inputs:
                single.resize_tensor_input(index, by_index[index]["shape"])
            single.allocate_tensors()
            for index in inputs:
                single.set_tensor(
                    index, np.zeros(by_index[index]["shape"], by_index[index]["dtype"])
                )
            name = by_index[int(op["outputs"][0])]["name"]
            source = "" if names else name
            if op["index"] in names:
                source = names[op["index"]].name
            steps.append(Step(name, op["op_name"], brief_median(single.invoke) * 1e3, (source,)))
        return steps


def _on_the_cpu(bundle: Bundle, threads: int | None) -> Engine:
    engine = TfliteEngine(bundle.with_delegate(""), threads)
    engine.info = replace(engine.info, stand_in=True)
    return engine


def _tensor(details: dict[str, Any]) -> Tensor:
    scale, zero_point = details["quantization"]
    shape, dtype = tuple(details["shape_signature"].tolist()), np.dtype(details["dtype"]).name
    return Tensor(details["name"], shape, dtype, scale=scale or None, zero_point=zero_point)


ENGINE = TfliteEngine
