"""What the files for a GPU and for a DLA share: their fp32 layers, checks and command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from edgecnn.backends.base import Written, plain_ends
from edgecnn.backends.onnx import file as onnx_file
from edgecnn.backends.tensorrt.half import overflowing
from edgecnn.backends.tensorrt.parsers import check_model, operator_objection
from edgecnn.board.engines.onnxruntime import onnx_operators
from edgecnn.board.engines.tensorrt.options import (
    build_options,
    parse_version,
    trtexec_line,
)
from edgecnn.board.manifest import DLA
from edgecnn.board.spec import Precision
from edgecnn.calibration.scheme import HALF_MAX, Plan, Quantisation
from edgecnn.core.arrays import Feed
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.devices import Device
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.operators.foreign import foreign_nodes
from edgecnn.graph.serialize import OnnxWriter
from edgecnn.graph.unsupported import Objection


@dataclass(frozen=True)
class TensorRtFile:
    device: Device
    precision: Precision

    @property
    def version(self) -> tuple[int, ...]:
        return parse_version(str(self.device.version))

    def objections(self, graph: Graph) -> list[Objection]:
        return [
            Objection(f.op, node.layer, form)
            for node, f in foreign_nodes(graph)
            if (form := operator_objection(f.op, f.attrs, len(node.outputs), self.version))
        ]

    def plan(
        self,
        graph: Graph,
        quantisation: Quantisation,
        images: Sequence[Feed],
        pinned: Sequence[Node],
    ) -> Plan:
        """Those nodes stay in fp32 if trtexec can say so, as do any that would overflow."""
        if self.precision is Precision.FP32:
            return Plan()
        # Beside int8 layers too, TensorRT runs the rest in fp16 unless it is told otherwise.
        risky = (node for node in overflowing(graph, images) if node.op != "Quantize")
        nodes = [node for node in risky if node.output not in quantisation.layers]
        if self.version >= (8, 4):
            nodes += pinned
        elif nodes:
            layers = ", ".join(dict.fromkeys(node.layer for node in nodes))
            raise EdgeCNNError(
                f"fp16 cannot hold the values in {layers}, and the trtexec of TensorRT "
                f"{self.device.version} cannot keep single layers in fp32. Use "
                f"{option('precision', 'fp32')}."
            )
        products = (f"{node.output}.product" for node in nodes if node.op == "Linear")
        names = dict.fromkeys((*(node.output for node in nodes), *products))
        half = self.precision is Precision.FP16
        return Plan(quantisation, tuple(names), (0, HALF_MAX) if half else None, half)

    def write(self, graph: Graph, plan: Plan, writer: OnnxWriter, folder: Path) -> Written:
        inputs, outputs = plain_ends(graph, plan.pixels)
        stored = onnx.load(onnx_file.save(onnx_file.to_bytes(writer.write(), inputs), folder))
        check_model(stored, self.version)
        dla = self.device.device == DLA
        options = build_options(self.version, self.precision, plan.fp32_layers, dla)
        command = trtexec_line(self.version, self.precision, options)
        return Written(inputs, outputs, onnx_operators(stored), command)
