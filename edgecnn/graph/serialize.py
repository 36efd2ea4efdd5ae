"""A graph to an ONNX model that the oldest TensorRT that we serve can read."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node

OPSET = 13
IR_VERSION = 7

# The attributes that ONNX takes as inputs, in ONNX's order. An empty name is an absent input.
_AS_INPUTS: dict[str, tuple[str, ...]] = {
    "Clip": ("min", "max"),
    "Gather": ("indices",),
    "Pad": ("pads", "value"),
    "ReduceSum": ("axes",),
    "Reshape": ("shape",),
    "Resize": ("", "", "sizes"),
    "Slice": ("starts", "ends", "axes", "steps"),
}


class OnnxWriter:
    """Writes nodes as they come. A target overrides `node` to change types or add Q/DQ pairs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="edgecnn")
        self.model.opset_import.add(domain="", version=OPSET)
        self.model.graph.name = "model"
        self._stored: set[str] = set()

    def write(self) -> onnx.ModelProto:
        graph, proto = self.graph, self.model.graph
        for node in graph.nodes:
            self.node(node)
        proto.input.append(_float_info(graph.input, graph.shapes[graph.input]))
        for public, name in graph.outputs.items():
            self.output(public, name)
            proto.output.append(_float_info(public, graph.shapes[name]))
        return self.model

    def node(self, node: Node) -> None:
        self.operator(node, [self.operand(name) for name in node.inputs], node.outputs)

    def output(self, public: str, name: str) -> None:
        if name in self.graph.non_float:
            self.emit("Cast", [name], [public], to=onnx.TensorProto.FLOAT)
        else:
            self.emit("Identity", [name], [public])

    def operand(self, name: str) -> str:
        if name in self.graph.constants:
            self.store(name, lambda: self.graph.constants[name])
        return name

    def store(self, name: str, make: Callable[[], Array]) -> str:
        """An initializer, made only the first time that it is asked for."""
        if name not in self._stored:
            self._stored.add(name)
            array = make()
            # Filled in place: from_array and append would each copy a gigabyte for YOLOv1.
            tensor = self.model.graph.initializer.add(name=name, dims=array.shape)
            tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            content = array.tobytes()
            del array
            tensor.raw_data = content
        return name

    def emit(self, op: str, inputs: list[str], outputs: list[str], **attrs: Any) -> str:
        self.model.graph.node.append(helper.make_node(op, inputs, outputs, outputs[0], **attrs))
        return outputs[0]

    def operator(
        self, node: Node, inputs: list[str], outputs: list[str], real: type = np.float32
    ) -> None:
        """`node` in ONNX's own spelling. `real` is the type of its float operands."""
        attrs = dict(node.attrs)
        if node.foreign:
            self.emit(node.op, inputs, outputs, **attrs)
            return
        if node.op == "Linear":
            self._linear(node, inputs, outputs)
            return
        if node.op == "Slice":
            attrs["axes"] = list(range(len(attrs["starts"])))
        if node.weighted:
            attrs["kernel_shape"] = self.graph.shapes[node.inputs[1]][2:]
        for key in _AS_INPUTS.get(node.op, ()):
            inputs = [*inputs, key and self._attribute(node, key, attrs.pop(key), real)]
        self.emit(node.op, inputs, outputs, **attrs)

    def _attribute(self, node: Node, key: str, value: float | list[int], real: type) -> str:
        if isinstance(value, list):
            return self.store(f"{node.output}.{key}", lambda: np.array(value, np.int64))
        limit = float(np.finfo(real).max)
        return self.store(
            f"{node.output}.{key}", lambda: np.array(np.clip(value, -limit, limit), real)
        )

    def _linear(self, node: Node, inputs: list[str], outputs: list[str]) -> None:
        if len(self.graph.shapes[node.output]) == 2:
            self.emit("Gemm", inputs, outputs, transB=1)
            return
        x, weight, bias = inputs
        weight = self.emit("Transpose", [weight], [f"{node.output}.matrix"], perm=[1, 0])
        product = self.emit("MatMul", [x, weight], [f"{node.output}.product"])
        self.emit("Add", [product, bias], outputs)


def _float_info(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
