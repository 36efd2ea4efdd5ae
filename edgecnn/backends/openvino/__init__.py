"""OpenVINO IR, converted by OpenVINO itself from our ONNX."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgecnn.backends.base import Fallback, Plan, Writer, Written, count_operators, float_ends
from edgecnn.backends.onnx import file as onnx_file
from edgecnn.backends.onnx.qdq import QdqWriter, mark, skip_branches
from edgecnn.calibration.scheme import Scheme
from edgecnn.core.errors import EdgeCNNError, require
from edgecnn.graph.build import Rewriter, rewrite
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.signs import non_negative
from edgecnn.graph.unsupported import Objection
from edgecnn.passes.convolutions import plain_transposed
from edgecnn.passes.gates import add_gains

# Opset 13's operators that OpenVINO's ONNX reader lacks.
_MISSING = ("Det", "MaxRoiPool", "NegativeLogLikelihoodLoss", "StringNormalizer", "TfIdfVectorizer")
_PLUMBING = ("Constant", "Convert", "Parameter", "Result")


class OpenVinoWriter(Writer):
    def prepare(self, graph: Graph) -> None:
        if self.precision == "int8":
            rewrite(graph, plain_transposed, _maximum_as_pool)

    def objections(self, graph: Graph) -> list[Objection]:
        return [Objection(node.op, node.layer) for node in graph.nodes if node.op in _MISSING]

    def open_gates(self, graph: Graph) -> None:
        add_gains(graph)

    def scheme(self, graph: Graph) -> Scheme:
        skips = skip_branches(graph)
        wanted = {node.inputs[0] for node in graph.nodes if node.weighted} | set(skips.values())
        wanted |= {
            node.inputs[0]
            for node in graph.nodes
            if node.op == "ReduceMean" and node.attrs["axes"] == [2, 3]
        }
        # Round before a max-pool and not after it, so that the convolution ahead can write int8.
        for node in reversed(graph.nodes):
            if node.op == "MaxPool" and not node.foreign and node.output in wanted:
                wanted.add(node.inputs[0])
        unsigned = non_negative(graph)
        layers = {
            node.output: self._limit(graph, node, unsigned) for node in graph.nodes if node.weighted
        }
        paired = frozenset(
            n.output for n in graph.nodes if self._is_paired(graph, n) and n.op != "ConvTranspose"
        )
        groups = mark(graph, lambda node: wanted.intersection(node.inputs))
        return Scheme(_joined_across_pools(graph, groups), layers, "asymmetric", paired=paired)

    def _limit(self, graph: Graph, node: Node, unsigned: set[str]) -> int:
        """Without VNNI, x86 adds two 8×8-bit products in 16 bits, which 7-bit weights never exceed.

        Unless the entry says which CPU it is, calibration gives each `paired` layer as much of the
        eighth bit as its inputs allow. Where it does not measure them, a signed input costs the
        bit, since it is shifted to the middle of 0..255. One from a ReLU is seldom large twice.
        """
        if self.device.vnni is not None:
            return 127 if self.device.vnni else 63
        return 63 if self._is_paired(graph, node) and node.inputs[0] not in unsigned else 127

    def _is_paired(self, graph: Graph, node: Node) -> bool:
        """A depthwise kernel widens its products first."""
        unknown = self.device.vnni is None and self.device.device not in ("GPU", "NPU")
        return unknown and node.weighted and not graph.is_depthwise(node)

    def fallback(self) -> Fallback | None:
        if self.precision != "int8" or self.device.vnni is False:
            return None
        return Fallback(
            OpenVinoWriter(replace(self.device, vnni=False), self.precision),
            "With 8-bit weights the file fails verification here, as when int8 sums saturate on a "
            "CPU without VNNI. Exporting again with 7-bit weights, which cannot saturate. To keep "
            "all 8 bits for other hardware, export on a CPU with VNNI.",
        )

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        ov = require("openvino", "intel")
        spelled = graph.copy()
        rewrite(spelled, _hard_sigmoid_as_clip)
        file = onnx_file.save(
            onnx_file.to_bytes(QdqWriter(spelled, plan.quantisation).write()), folder
        )
        try:
            model = ov.convert_model(file)
        except Exception as error:  # OpenVINO's front ends raise types of their own
            raise EdgeCNNError(f"OpenVINO cannot convert this model: {error}") from error
        # OpenVINO names a last layer after its output, and its profile would then hide the layer.
        for port, name in zip(model.outputs, graph.outputs.values(), strict=True):
            port.get_node().input_value(0).get_node().set_friendly_name(name)
        ov.save_model(model, folder / "model.xml", compress_to_fp16=self.precision == "fp16")
        del model
        file.unlink()
        stored = ov.Core().read_model(folder / "model.xml")
        return Written(*float_ends(graph), count_operators(_operators(stored)))


def _joined_across_pools(graph: Graph, groups: Sequence[tuple[str]]) -> tuple[tuple[str, ...], ...]:
    """A max-pool copies rounded values, which a scale of its own would round a second time."""
    group_of = {name: [name] for (name,) in groups}
    for node in graph.nodes:
        copies = node.op in ("MaxPool", "Quantize") and not node.foreign
        if copies and (group := group_of.get(node.inputs[0])):
            group.append(node.output)
            group_of[node.output] = group
    return tuple(dict.fromkeys(map(tuple, group_of.values())))


def _hard_sigmoid_as_clip(b: Rewriter, node: Node) -> str | None:
    """OpenVINO fuses this spelling into a convolution. HardSigmoid has only a reference kernel."""
    if node.op != "HardSigmoid":
        return None
    x, gain = node.inputs[0], 6 * node.attrs.get("alpha", 0.2)
    x = x if math.isclose(gain, 1, rel_tol=1e-6) else b.add("Mul", x, gain)
    x = b.add("Add", x, 6.0 * node.attrs.get("beta", 0.5))
    return b.add("Div", b.add("Clip", x, min=0.0, max=6.0), 6.0)


def _maximum_as_pool(b: Rewriter, node: Node) -> str | None:
    """OpenVINO's CPU plugin gives wrong results when it fuses a rounding into a ReduceMax."""
    if node.op != "ReduceMax":
        return None
    x, shape = node.inputs[0], list(b.shape(node.inputs[0]))
    if len(shape) == 4 and node.attrs["axes"] == [2, 3]:
        return b.add("MaxPool", x, kernel_shape=shape[2:], strides=[1, 1], pads=[0] * 4)
    for axis in node.attrs["axes"]:
        column = b.reshape(
            x, (1, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
        )
        x = b.add("MaxPool", column, kernel_shape=[shape[axis], 1], strides=[1, 1], pads=[0] * 4)
        shape[axis] = 1
    return b.reshape(x, shape)


def _operators(model: Any) -> Iterator[tuple[str, str]]:
    """Each operator that depends on the image, at the precision of the weights that it reads."""
    weights: dict[str, str] = {}  # the stored type behind each node that only constants feed
    for op in model.get_ordered_ops():
        sources = [
            weights.get(port.get_source_output().get_node().get_name()) for port in op.inputs()
        ]
        if op.get_type_name() == "Constant":
            stored = op.get_element_type().get_type_name()
            weights[op.get_name()] = {"i8": "int8", "f16": "fp16"}.get(stored, "fp32")
        elif sources and all(sources):
            weights[op.get_name()] = str(sources[0])
        elif op.get_type_name() not in _PLUMBING:
            precision = "int8" if op.get_type_name() == "FakeQuantize" else None
            yield op.get_type_name(), precision or next(filter(None, sources), "fp32")
