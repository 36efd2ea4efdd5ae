"""A graph to an ONNX model that the oldest TensorRT that we serve can read."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import onnx
from onnx import helper

from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node

OPSET = 13
IR_VERSION = 7


class OnnxWriter:
    """Writes nodes as they come. A target overrides `node` to change types or add Q/DQ pairs."""

    def __init__(self, graph: Graph, fp32_layers: Collection[str] = ()) -> None:
        self.graph, self.fp32_layers = graph, fp32_layers
        self.model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="edgecnn")
        self.model.opset_import.add(domain="", version=OPSET)
        self.model.graph.name = "model"
        self._stored: set[str] = set()

    def write(self) -> onnx.ModelProto:
        graph, proto = self.graph, self.model.graph
        for node in graph.nodes:
            self.node(node)
        proto.input.extend(self._info(name, name) for name in graph.inputs)
        for public, name in graph.outputs.items():
            self.output(public, name)
            proto.output.append(self._info(public, name))
        return self.model

    def node(self, node: Node) -> None:
        self.operator(node, [self.operand(name) for name in node.inputs])

    def output(self, public: str, name: str) -> None:
        self.emit("Identity", [name], [public])

    def _info(self, public: str, name: str) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.graph.types.get(name, np.dtype(np.float32)))
        return helper.make_tensor_value_info(public, kind, self.graph.shapes[name])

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

    def operator(self, node: Node, inputs: list[str], real: type = np.float32) -> None:
        """`node` in ONNX's own spelling. `real` is the type of its float operands."""
        attrs = dict(node.attrs)
        if node.operator.write:
            node.operator.write(self, node, inputs)
            return
        if node.weighted:
            attrs["kernel_shape"] = self.graph.shapes[node.inputs[1]][2:]
        for key in node.operator.as_inputs:
            inputs = [*inputs, key and self._attribute(node, key, attrs.pop(key), real)]
        self.emit(node.op, inputs, node.outputs, **attrs)

    def _attribute(self, node: Node, key: str, value: float | list[int], real: type) -> str:
        if isinstance(value, list):
            return self.store(f"{node.output}.{key}", lambda: np.array(value, np.int64))
        limit = float(np.finfo(real).max)
        return self.store(
            f"{node.output}.{key}", lambda: np.array(np.clip(value, -limit, limit), real)
        )
