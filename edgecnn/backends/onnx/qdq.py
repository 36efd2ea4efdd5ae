"""Q/DQ ONNX, which TensorRT and OpenVINO both read, each with its own placement."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from edgecnn.calibration.fake_quantisation import real_layer
from edgecnn.calibration.scheme import IntegerLayer, Quantisation
from edgecnn.calibration.weights import counts
from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.serialize import OnnxWriter


def mark(graph: Graph, wanted: Callable[[Node], Collection[str]]) -> tuple[Graph, list[str]]:
    """With a Quantize before each input that `wanted` names, and those nodes' outputs.

    Readers of one tensor share one, so that the runtime keeps a single int8 copy of it.
    """
    producers, b, marks = graph.producers(), Builder(replace(graph, nodes=())), dict[str, str]()
    for node in graph.nodes:
        names = set(wanted(node))
        for name in node.inputs:
            if name in names and name not in marks:
                b.layer = producers[name].layer if name in producers else name
                marks[name] = b.add("Quantize", name)
        b.nodes.append(replace(node, inputs=[marks[n] if n in names else n for n in node.inputs]))
    return b.graph, list(marks.values())


def integer_layers(graph: Graph) -> list[Node]:
    """Without those that only weigh a YOLO's bins, which are cheap in float and fragile in int8."""
    return [node for node in graph.layers() if not counts(graph.constants[node.inputs[1]], 127)]


def skip_branches(graph: Graph) -> dict[Node, str]:
    """For each residual Add, the input that is not the end of its longer, convolutional branch."""
    depth, producers, sole = dict.fromkeys(graph.inputs, 0), graph.producers(), graph.sole_readers()
    skips = {}
    for node in graph.nodes:
        inputs = sorted(graph.activations(node), key=lambda name: depth.get(name, 0))
        depth |= dict.fromkeys(node.outputs, max(depth.get(name, 0) for name in node.inputs) + 1)
        if node.op == "Add" and len(set(inputs)) == 2:
            skip, main = inputs
            fusable = main in sole and producers[main].op == "Conv"
            if fusable and graph.shapes[skip] == graph.shapes[main]:
                skips[node] = skip
    return skips


class QdqWriter(OnnxWriter):
    """A tensor is written as uint8, unless its zero point is 0. Biases stay in float.

    With `real_weights`, so do the weights, which the runtime then rounds to the same integers.
    """

    def __init__(
        self,
        graph: Graph,
        quantisation: Quantisation,
        fp32_layers: Collection[str] = (),
        real_weights: bool = False,
    ) -> None:
        super().__init__(graph, fp32_layers)
        self.quantisation, self._real_weights = quantisation, real_weights

    def node(self, node: Node) -> None:
        if node.op == "Quantize":
            self._activation(node)
        elif node.op == "Mul" and self._is_unit_gain(node):
            self.emit("Identity", node.inputs[:1], node.outputs)  # gains that nothing could use
        elif layer := self.quantisation.layers.get(node.output):
            x, weight, bias = node.inputs
            stored, axis = f"{weight}.int8", node.facts.weight_axis
            integers, zero = self.integers(layer)
            grid = [
                self.store(f"{weight}.scale", lambda: layer.scales),
                self.store(f"{weight}.zero", lambda: np.full(len(layer.scales), zero, np.int8)),
            ]
            if self._real_weights:
                real = self.store(f"{weight}.real", lambda: real_layer(node, layer, None)[0])
                self.emit("QuantizeLinear", [real, *grid], [stored], axis=axis)
            else:
                self.store(stored, lambda: integers)
            self.emit("DequantizeLinear", [stored, *grid], [weight], axis=axis)
            self.operator(node, [x, weight, self.store(bias, lambda: layer.bias)])
        else:
            super().node(node)

    def integers(self, layer: IntegerLayer) -> tuple[Array, int]:
        """The weights as they are stored, and their zero point."""
        return layer.weight, 0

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
