"""Q/DQ ONNX, which TensorRT and OpenVINO both read, each with its own placement."""

from collections.abc import Callable, Collection

import numpy as np

from edgecnn.calibration.scheme import Quantisation
from edgecnn.graph.build import Builder
from edgecnn.graph.core import WEIGHT_AXIS, Graph, Node
from edgecnn.graph.serialize import OnnxWriter


def mark(graph: Graph, wanted: Callable[[Node], Collection[str]]) -> tuple[tuple[str], ...]:
    """Put a Quantize before each input that `wanted` names, and return those nodes' outputs.

    Readers of one tensor share one, so that the runtime keeps a single int8 copy of it.
    """
    plan = [(node, set(wanted(node))) for node in graph.nodes]
    producers, builder, marks = graph.producers(), Builder(graph), dict[str, str]()
    graph.nodes = []
    for node, names in plan:
        for name in node.inputs:
            if name in names and name not in marks:
                builder.layer = producers[name].layer if name in producers else name
                marks[name] = builder.add("Quantize", name)
        node.inputs = [marks[name] if name in names else name for name in node.inputs]
        graph.nodes.append(node)
    return tuple((name,) for name in marks.values())


def skip_branches(graph: Graph) -> dict[Node, str]:
    """For each residual Add, the input that is not the end of its longer, convolutional branch."""
    depth, producers, sole = {graph.input: 0}, graph.producers(), graph.sole_readers()
    skips = {}
    for node in graph.nodes:
        inputs = sorted(graph.activations(node), key=lambda name: depth.get(name, 0))
        depth |= dict.fromkeys(node.outputs, max(depth.get(name, 0) for name in node.inputs) + 1)
        if node.op == "Add" and not node.foreign and len(set(inputs)) == 2:
            skip, main = inputs
            fusable = main in sole and producers[main].op == "Conv"
            if fusable and graph.shapes[skip] == graph.shapes[main]:
                skips[node] = skip
    return skips


class QdqWriter(OnnxWriter):
    """A tensor is written as uint8, unless its zero point is 0. Biases stay in float."""

    def __init__(self, graph: Graph, quantisation: Quantisation) -> None:
        super().__init__(graph)
        self.quantisation = quantisation

    def node(self, node: Node) -> None:
        if node.op == "Quantize":
            self._activation(node)
        elif node.op == "Mul" and self._is_unit_gain(node):
            self.emit("Identity", node.inputs[:1], node.outputs)  # gains that nothing could use
        elif layer := self.quantisation.layers.get(node.output):
            x, weight, bias = node.inputs
            parts = [
                self.store(f"{weight}.int8", lambda: layer.weight),
                self.store(f"{weight}.scale", lambda: layer.scales),
                self.store(f"{weight}.zero", lambda: np.zeros(len(layer.scales), np.int8)),
            ]
            self.emit("DequantizeLinear", parts, [weight], axis=WEIGHT_AXIS[node.op])
            self.operator(node, [x, weight, self.store(bias, lambda: layer.bias)], node.outputs)
        else:
            super().node(node)

    def _is_unit_gain(self, node: Node) -> bool:
        graph, (x, gains) = self.graph, node.inputs
        same_shape = graph.shapes[x] == graph.shapes[node.output] and x not in graph.constants
        return same_shape and bool(np.all(graph.constants.get(gains, 0) == 1))

    def _activation(self, node: Node) -> None:
        name = node.output
        affine = self.quantisation.tensors.get(name)
        if affine is None:
            self.emit("Identity", node.inputs, [name])
            return
        zero = np.uint8(affine.zero_point + 128) if affine.zero_point else np.int8(0)
        grid = [
            self.store(f"{name}.scale", lambda: np.array(affine.scale, np.float32)),
            self.store(f"{name}.zero", lambda: np.array(zero)),
        ]
        rounded = self.emit("QuantizeLinear", [*node.inputs, *grid], [f"{name}.int8"])
        self.emit("DequantizeLinear", [rounded, *grid], [name])
