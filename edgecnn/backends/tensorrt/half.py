"""fp16: finding the layers that it cannot hold, and writing the rest in it."""

from collections.abc import Collection, Sequence

import numpy as np
import onnx

from edgecnn.calibration.observers import observe
from edgecnn.calibration.scheme import HALF_SAFE
from edgecnn.core.arrays import Feed
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.serialize import OnnxWriter

_SMALLEST = 6e-8  # an epsilon below this is zero in fp16


def overflowing(graph: Graph, images: Sequence[Feed]) -> list[Node]:
    """The nodes that touch a value near fp16's limit, or that an epsilon protects."""
    names = {*graph.inputs, *graph.constants, *graph.producers()} - graph.types.keys()
    names -= {name for name, array in graph.constants.items() if array.dtype.kind != "f"}
    extents = observe(graph, dict.fromkeys(names, ()), images, "Checking for fp16 overflow")
    risky = {name for name, extent in extents.items() if extent.peak > HALF_SAFE}
    for node in graph.nodes:
        scalars = [
            graph.constants[name]
            for name in node.inputs
            if name in graph.constants and not graph.shapes[name]
        ]
        floors = {"Add": scalars, "Max": scalars, "Clip": [node.attrs.get("min", 0)]}.get(
            node.op, []
        )
        carried = node.op in ("Sqrt", "Gather") and node.inputs[0] in risky
        if carried or any(0 < floor < _SMALLEST for floor in floors):
            risky.add(node.output)
    return [node for node in graph.nodes if risky.intersection([*node.inputs, *node.outputs])]


class HalfWriter(OnnxWriter):
    """The input and the outputs stay fp32, and casts go wherever the type changes."""

    def __init__(self, graph: Graph, fp32_layers: Collection[str]) -> None:
        super().__init__(graph, fp32_layers)
        self._half: set[str] = set()
        self._casts: set[str] = set()

    def node(self, node: Node) -> None:
        exact = node.output in self.fp32_layers or node.output in self.graph.types
        half = node.operator.any_float and not exact
        inputs = [self._typed(name, half) for name in node.inputs]
        self.operator(node, inputs, np.float16 if half else np.float32)
        if half:
            self._half.add(node.output)

    def output(self, public: str, name: str) -> None:
        super().output(public, self._typed(name, half=False))

    def _typed(self, name: str, half: bool) -> str:
        if name in self.graph.constants and half:
            return self.store(f"{name}.fp16", lambda: self.graph.constants[name].astype(np.float16))
        if half == (name in self._half):
            return self.operand(name)
        cast = f"{name}.{'fp16' if half else 'fp32'}"
        if cast not in self._casts:
            self._casts.add(cast)
            to = onnx.TensorProto.FLOAT16 if half else onnx.TensorProto.FLOAT
            self.emit("Cast", [name], [cast], to=to)
        return cast
