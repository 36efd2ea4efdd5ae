"""OpenVINO on a CPU, or on the GPU or NPU that the target names."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator, Sequence

from ...core.arrays import Array, Feed, arrays_of
from ...core.errors import require
from ...core.files import existing
from ..bundle import Bundle
from ..engine import Contents, Engine, EngineInfo, Installed, Step
from ..machine import Machine
from ..manifest import Target, count_operators
from ..spec import Precision, Tensor

_WEIGHTED = ("Convolution", "GroupConvolution", "Deconvolution", "FullyConnected", "MatMul")
_PLUMBING = ("Constant", "Convert", "Parameter", "Result")
_PRECISIONS = {"u8": "int8", "i8": "int8", "f16": "fp16", "f32": "fp32"}


class OpenVinoEngine(Engine):
    runtime, files, modules, extra = "openvino", ("model.xml", "model.bin"), ("openvino",), "intel"
    probe = "version, devices = module.get_version(), module.Core().available_devices"

    @classmethod
    def made_for(cls, target: Target, machine: Machine) -> bool:
        return not machine.is_arm

    @classmethod
    def read(cls, file: Path) -> Contents:
        weights = existing(file.with_suffix(".bin"), "weights file")
        model = require("openvino", "intel").Core().read_model(str(file), str(weights))
        inputs, outputs = (tuple(map(_tensor, ports)) for ports in (model.inputs, model.outputs))
        return Contents(
            inputs, outputs, count_operators(_operators(model)), {cls.files[1]: weights}
        )

    @classmethod
    def entries_for(cls, machine: Machine, found: Installed) -> list[str]:
        if machine.arch.lower() not in ("x86_64", "amd64"):
            return []
        kinds = {device.partition(".")[0] for device in found.devices}
        others = (f"intel-{kind.lower()}" for kind in ("GPU", "NPU") if kind in kinds)
        return ["intel" if machine.vnni else "intel-avx2", *others]

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        ov = require("openvino", "intel")
        core = ov.Core()
        wanted = bundle.manifest.target.device or "CPU"
        present = wanted == "CPU" or any(d.startswith(wanted) for d in core.available_devices)
        device = wanted if present else "CPU"
        config: dict[str, object] = {"PERFORMANCE_HINT": "LATENCY"}
        if device == "CPU":
            config["INFERENCE_NUM_THREADS"] = self.threads
        if device == "CPU" or bundle.manifest.precision is Precision.FP32:
            config["INFERENCE_PRECISION_HINT"] = "f32"  # or a CPU that has bf16 would use it
        self._model = core.read_model(*map(bundle.read, self.files))
        self._compiled = core.compile_model(self._model, device, config)
        ends = (self._compiled.inputs, self._compiled.outputs)
        self._check_ends(*(list(map(_tensor, each)) for each in ends))
        self._settings = (device, config)
        self._request = self._compiled.create_infer_request()
        for buffer, tensor in zip(self._request.input_tensors, self._inputs):
            buffer.shape = ov.Shape(tensor.stored_shape)  # which the file may leave open
        self._buffers = [tensor.data for tensor in self._request.input_tensors]
        precision = str(bundle.manifest.precision)
        if not bundle.manifest.precision.integer:
            hint = self._compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
            precision = _PRECISIONS.get(hint, hint)
        self.info = EngineInfo(
            "openvino",
            ov.get_version().split("-")[0],
            device,
            precision,
            self._compiled.get_property("INFERENCE_NUM_THREADS") if device == "CPU" else None,
            stand_in=not present,
        )

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        for buffer, array in zip(self._buffers, stored):
            buffer[...] = array
        return list(self._request.infer().to_tuple())

    def observed(self) -> EngineInfo:
        if self.info.device != "CPU":  # the others describe their kernels in other terms, or not
            return self.info
        found = {
            _PRECISIONS.get(facts["runtimePrecision"], facts["runtimePrecision"])
            for facts in _kernels(self._compiled).values()
            if facts["layerType"] in _WEIGHTED
        }
        return replace(self.info, precision="+".join(sorted(found)) or self.info.precision)

    def profile(self, stored: Feed, calls: int) -> list[Step]:
        device, config = self._settings
        core = require("openvino", "intel").Core()
        compiled = core.compile_model(self._model, device, {**config, "PERF_COUNT": "YES"})
        kernels = _kernels(compiled) if device == "CPU" else {}
        request = compiled.create_infer_request()
        # The counters are means over all calls so far, so the slow first one is taken out again.
        request.infer(list(arrays_of(stored)))
        first = {entry.node_name: entry.real_time for entry in request.get_profiling_info()}
        for _ in range(calls):
            request.infer(list(arrays_of(stored)))
        steps = []
        for entry in request.get_profiling_info():
            # It calls a layer that takes under a microsecond "not run".
            layer = entry.node_name in kernels and entry.node_type in _WEIGHTED
            if layer or entry.status == entry.Status.EXECUTED:
                name = entry.node_name
                seconds = (entry.real_time * (calls + 1) - first[name]).total_seconds() / calls
                sources = kernels.get(name, {}).get("originalLayersNames", "").split(",")
                steps.append(Step(name, entry.node_type, max(seconds, 0) * 1e3, (name, *sources)))
        return steps


def _tensor(port: Any) -> Tensor:
    sizes = port.get_partial_shape()
    shape = (
        tuple(n.get_length() if n.is_static else -1 for n in sizes)
        if sizes.rank.is_static
        else (-1,)
    )
    name = port.get_any_name() if port.get_names() else port.get_node().get_friendly_name()
    return Tensor(name, shape, port.get_element_type().to_dtype().name)


def _operators(model: Any) -> Iterator[tuple[str, str]]:
    """Each operator that depends on the image, at the precision of the weights that it reads."""
    weights: dict[str, str] = {}  # the stored type behind each node that only constants feed
    for op in model.get_ordered_ops():
        sources = [
            weights.get(port.get_source_output().get_node().get_name()) for port in op.inputs()
        ]
        if op.get_type_name() == "Constant":
            stored = op.get_element_type().get_type_name()
            weights[op.get_name()] = _PRECISIONS.get(stored, "fp32")
        elif sources and all(sources):
            weights[op.get_name()] = str(sources[0])
        elif op.get_type_name() not in _PLUMBING:
            precision = "int8" if op.get_type_name() == "FakeQuantize" else None
            yield op.get_type_name(), precision or next(filter(None, sources), "fp32")


def _kernels(compiled: Any) -> dict[str, dict[str, str]]:
    """What the compiled graph says about each of its nodes."""
    keys = ("layerType", "runtimePrecision", "originalLayersNames")
    return {
        op.get_friendly_name(): {key: op.get_rt_info()[key].astype(str) for key in keys}
        for op in compiled.get_runtime_model().get_ordered_ops()
    }


ENGINE = OpenVinoEngine
