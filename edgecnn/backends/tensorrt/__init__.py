"""ONNX for TensorRT. The engine itself is built on the board."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from edgecnn.backends.base import Backend, Written, plain_ends
from edgecnn.backends.onnx import file as onnx_file
from edgecnn.backends.onnx.qdq import QdqWriter, integer_layers, mark, skip_branches
from edgecnn.backends.tensorrt.check import check_model, operator_objection
from edgecnn.backends.tensorrt.half import HalfWriter, overflowing
from edgecnn.backends.tensorrt.parsers import HALF_BOUNDS, INT8_WEIGHTS, SINCE
from edgecnn.board.engines.onnxruntime import onnx_operators
from edgecnn.board.engines.tensorrt.options import (
    build_options,
    parse_version,
    trtexec_line,
)
from edgecnn.board.manifest import DLA
from edgecnn.board.spec import Precision
from edgecnn.calibration.scheme import HALF_MAX, Form, Plan, Quantisation, Scheme
from edgecnn.core.arrays import Feed
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.operators.foreign import foreign_nodes
from edgecnn.graph.serialize import OnnxWriter
from edgecnn.graph.unsupported import Objection
from edgecnn.passes import Pass
from edgecnn.passes.convolutions import plain_transposed
from edgecnn.passes.functions import expand_fused
from edgecnn.passes.gains import add_gains
from edgecnn.passes.roundings import symmetric_roundings

log = logging.getLogger(__name__)


class TensorRtBackend(Backend):
    runtime = "tensorrt"

    @property
    def version(self) -> tuple[int, ...]:
        return parse_version(str(self.device.version))

    def passes(self) -> Sequence[Pass]:
        return [expand_fused, *([plain_transposed] * self.precision.integer)]

    def objections(self, graph: Graph) -> list[Objection]:
        return [
            Objection(f.op, node.layer, form)
            for node, f in foreign_nodes(graph)
            if (form := operator_objection(f.op, f.attrs, len(node.outputs), self.version))
        ]

    def open_gates(self, graph: Graph, only: Collection[str] | None = None) -> Graph:
        return add_gains(graph, only)

    def form(self, graph: Graph) -> Form:
        """Rounding anywhere else keeps TensorRT from fusing a convolution with what follows."""
        skips, layers = skip_branches(graph), {n.output: 127 for n in integer_layers(graph)}

        def wanted(node: Node) -> list[str]:
            return [skips[node]] if node in skips else node.inputs[: node.output in layers]

        marked, marks = mark(graph, wanted)
        return Form(marked, Scheme(tuple((name,) for name in marks), layers, "symmetric"))

    def given_form(self, graph: Graph) -> Form:
        if any(node.op == "Quantize" and node.attrs["zero_point"] for node in graph.nodes):
            log.warning(
                "TensorRT has no zero points, so activations with one keep their range but get a "
                "coarser scale. To keep every scale, quantise the model with symmetric int8."
            )
        return super().given_form(symmetric_roundings(graph))

    def plan(self, graph: Graph, quantisation: Quantisation, images: Sequence[Feed]) -> Plan:
        if self.precision is Precision.FP32:
            return Plan()
        # Beside int8 layers too, TensorRT runs the rest in fp16 unless it is told otherwise.
        risky = (node for node in overflowing(graph, images) if node.op != "Quantize")
        nodes = [node for node in risky if node.output not in quantisation.layers]
        if (plan := self._pinning(Plan(quantisation), nodes)) is None:
            layers = ", ".join(dict.fromkeys(node.layer for node in nodes))
            raise EdgeCNNError(
                f"fp16 cannot hold the values in {layers}, and the trtexec of TensorRT "
                f"{self.device.version} cannot keep single layers in fp32. Use "
                f"{option('precision', 'fp32')}."
            )
        half = self.precision is Precision.FP16
        return replace(plan, half_constants=(0, HALF_MAX) if half else None, half_arithmetic=half)

    def more_precise(self, graph: Graph, plan: Plan, nodes: Sequence[Node]) -> Plan | None:
        if self.precision is Precision.FP32:
            return None
        return self._pinning(super().more_precise(graph, plan, nodes) or plan, nodes)

    def _pinning(self, plan: Plan, nodes: Sequence[Node]) -> Plan | None:
        """With every layer that those nodes become. The oldest trtexec cannot pin any."""
        products = (f"{node.output}.product" for node in nodes if node.op == "Linear")
        names = dict.fromkeys((*plan.fp32_layers, *(node.output for node in nodes), *products))
        return None if names and self.version < (8, 4) else replace(plan, fp32_layers=tuple(names))

    def writer(self, graph: Graph, plan: Plan) -> OnnxWriter:
        """Where an fp16 graph would be misread, the builder makes one of an fp32 graph."""
        if plan.half_arithmetic and self.version >= SINCE[HALF_BOUNDS]:
            return HalfWriter(graph, plan.fp32_layers)
        real_weights = self.version < SINCE[INT8_WEIGHTS]
        return QdqWriter(graph, plan.quantisation, plan.fp32_layers, real_weights)

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        file = onnx_file.save(onnx_file.to_bytes(self.writer(graph, plan).write()), folder)
        stored = onnx.load(file)
        check_model(stored, self.version)
        dla = self.device.device == DLA
        options = build_options(self.version, self.precision, plan.fp32_layers, dla)
        command = trtexec_line(self.version, self.precision, options)
        return Written(*plain_ends(graph), onnx_operators(stored), command)


BACKEND = TensorRtBackend
