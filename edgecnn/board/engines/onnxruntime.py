"""ONNX Runtime on the CPU: the `onnx` target, and the stand-in for TensorRT."""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path
from typing import Any, Iterable, Sequence

import numpy as np

from ...core.arrays import Array, Feed, arrays_of
from ...core.errors import require
from ...core.files import existing
from ..bundle import Bundle
from ..engine import Contents, Engine, EngineInfo, Installed, Step, median_steps
from ..machine import Machine
from ..manifest import Operator, count_operators
from ..spec import Precision, Tensor

_KERNEL = "_kernel_time"
_PLUMBING = ("Identity", "QuantizeLinear", "DequantizeLinear")


class OnnxRuntimeEngine(Engine):
    runtime, files, modules, extra = "onnxruntime", ("model.onnx",), ("onnxruntime",), "onnx"
    precisions = (Precision.FP32,)

    @classmethod
    def read(cls, file: Path) -> Contents:
        onnx = require("onnx", "export")
        model = onnx.load(file, "protobuf", load_external_data=False)
        graph, stored = model.graph, {tensor.name for tensor in model.graph.initializer}
        if not graph.output:
            raise ValueError("it has no outputs")

        def tensor(value: Any) -> Tensor:
            kind = value.type.tensor_type
            shape = tuple(size.dim_value if size.dim_value > 0 else -1 for size in kind.shape.dim)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type or 1).name
            return Tensor(value.name, shape, dtype)

        entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
        names = {entry.value for entry in entries if entry.key == "location"}
        if elsewhere := [name for name in names if Path(name).name != name]:
            raise ValueError(f"its weights in '{elsewhere[0]}' do not lie beside it")
        return Contents(
            tuple(tensor(value) for value in graph.input if value.name not in stored),
            tuple(map(tensor, graph.output)),
            onnx_operators(model),
            {name: existing(file.parent / name, "external data file") for name in names},
        )

    @classmethod
    def entries_for(cls, machine: Machine, found: Installed) -> list[str]:
        return ["onnx"]

    @classmethod
    def profiled_layers(cls, steps: Sequence[Step], bundle: Bundle) -> list[tuple[str, ...]]:
        """A fused convolution is named after its activation, so look upstream in the file."""
        nodes = require("onnx", "export").load(bundle.model_files[0]).graph.node
        upstream = {node.output[0]: node.input[0] for node in nodes if node.input}
        layers = {layer.name for layer in bundle.manifest.layers}
        names: list[tuple[str, ...]] = []
        for step in steps:
            name = re.sub(r"^fused |(_bn|_mul)?_nchwc$", "", step.name)
            while step.kind.endswith("Conv") and name not in layers and name in upstream:
                name = upstream[name]
            names.append((name,))
        return names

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
        self._session = self._open(options)
        self._names = [tensor.name for tensor in bundle.manifest.inputs]
        self._outputs = [tensor.name for tensor in bundle.manifest.outputs]
        ends = (self._session.get_inputs(), self._session.get_outputs())
        if bundle.manifest.verification:
            known = {end.name: _tensor(end) for each in ends for end in each}
            for name in {*self._names, *self._outputs} - known.keys():
                raise bundle.damaged(f"the model has no tensor with the 'name' '{name}'")
            self._check_ends(*([known[x] for x in names] for names in (self._names, self._outputs)))
        precision = Precision.FP32 if stand_in else bundle.manifest.precision
        self.info = EngineInfo(
            "onnxruntime", ort.__version__, "CPU", str(precision), self.threads, stand_in
        )

    def _open(self, options: Any) -> Any:
        bundle = self.bundle
        model: bytes | str
        if bundle.manifest.has_scales:
            model = _rounding(bundle)
        elif bundle.manifest.verification:
            model = bundle.read(self.files[0])
        else:  # in a scratch folder, where another tool's file may have its weights beside it
            model = str(bundle.model_files[0].with_name(self.files[0]))
        ort = require("onnxruntime", "onnx")
        session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        # It would keep the file, to open it again in another provider after a failed run.
        session.disable_fallback()
        session._model_bytes = None
        return session

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        return list(self._session.run(self._outputs, dict(zip(self._names, stored))))

    def profile(self, stored: Feed, calls: int) -> list[Step]:
        ort = require("onnxruntime", "onnx")
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.enable_profiling = self.threads, True
        with tempfile.TemporaryDirectory() as folder:
            options.profile_file_prefix = str(Path(folder) / "profile")
            session = self._open(options)
            for _ in range(calls):
                session.run(None, dict(zip(self._names, arrays_of(stored))))
            events = json.loads(Path(session.end_profiling()).read_bytes())
        return median_steps(
            Step(name, event["args"]["op_name"], event["dur"] / 1e3, (name,))
            for event in events
            if event["name"].endswith(_KERNEL)
            for name in [event["name"][: -len(_KERNEL)]]
        )


def _tensor(end: Any) -> Tensor:
    kind = end.type[len("tensor(") : -1]
    shape = tuple(size if isinstance(size, int) else -1 for size in end.shape)
    return Tensor(end.name, shape, {"float": "float32", "double": "float64"}.get(kind, kind))


def _rounding(bundle: Bundle) -> bytes:
    """Its float graph, with a Q/DQ pair after each tensor that has a scale."""
    onnx, scales = require("onnx", "export"), bundle.scales()
    model = onnx.load_from_string(bundle.read(OnnxRuntimeEngine.files[0]))
    graph, nodes = model.graph, []
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(0, np.int8), ".zero"))

    def round_each(names: Iterable[str]) -> None:
        for name in filter(scales.__contains__, names):
            scale, stored = np.array(scales[name], np.float32), f"{name}.int8"
            graph.initializer.append(onnx.numpy_helper.from_array(scale, f"{name}.scale"))
            grid = [f"{name}.scale", ".zero"]
            nodes.append(onnx.helper.make_node("QuantizeLinear", [name, *grid], [stored]))
            nodes.append(
                onnx.helper.make_node("DequantizeLinear", [stored, *grid], [f"{name}.real"])
            )

    round_each(value.name for value in graph.input)
    for node in graph.node:
        node.input[:] = [f"{name}.real" if name in scales else name for name in node.input]
        nodes.append(node)
        round_each(node.output)
    rounded = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.MergeFrom(rounded)
    return bytes(model.SerializeToString())


def onnx_operators(model: Any) -> tuple[Operator, ...]:
    """A layer counts as int8 when its weights are, and otherwise by the type that it reads."""
    types, graph = require("onnx", "export").TensorProto, model.graph
    stored = {tensor.name: tensor.data_type for tensor in graph.initializer}
    half = {name for name, kind in stored.items() if kind == types.FLOAT16}
    integer = {name for name, kind in stored.items() if kind in (types.INT8, types.UINT8)}
    found = []
    for node in (node for node in graph.node if node.input):
        if (node.op_type in ("DequantizeLinear", "Transpose") and node.input[0] in integer) or (
            node.op_type == "QuantizeLinear" and node.input[0] in stored
        ):
            integer.add(node.output[0])
            continue
        is_half = node.input[0] in half
        if node.op_type == "Cast":
            is_half = any(a.name == "to" and a.i == types.FLOAT16 for a in node.attribute)
        if is_half:
            half.update(node.output)
        if node.op_type not in _PLUMBING:
            floats = "fp16" if is_half else "fp32"
            found.append((node.op_type, "int8" if integer.intersection(node.input) else floats))
    return count_operators(found)


ENGINE = OnnxRuntimeEngine
