"""ONNX for TensorRT. The engine itself is built on the board."""

from collections.abc import Collection, Sequence
from pathlib import Path

import onnx

from edgecnn.backends.base import Plan, Writer, Written, float_ends
from edgecnn.backends.onnx import file as onnx_file
from edgecnn.backends.onnx.qdq import QdqWriter, mark, skip_branches
from edgecnn.backends.tensorrt.check import check_model, operator_objection
from edgecnn.backends.tensorrt.half import HalfWriter, overflowing
from edgecnn.board.engines.tensorrt.options import (
    build_options,
    parse_version,
    trtexec_line,
)
from edgecnn.calibration.scheme import Scheme
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.options import option
from edgecnn.graph.build import rewrite
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.unsupported import Objection
from edgecnn.passes.convolutions import plain_transposed
from edgecnn.passes.gates import add_gains


class TensorRtWriter(Writer):
    @property
    def version(self) -> tuple[int, ...]:
        return parse_version(str(self.device.version))

    def prepare(self, graph: Graph) -> None:
        if self.precision == "int8":
            rewrite(graph, plain_transposed)

    def objections(self, graph: Graph) -> list[Objection]:
        return [
            Objection(node.op, node.layer, form)
            for node in graph.nodes
            if node.foreign
            and (form := operator_objection(node.op, node.attrs, len(node.outputs), self.version))
        ]

    def open_gates(self, graph: Graph) -> None:
        add_gains(graph)

    def scheme(self, graph: Graph) -> Scheme:
        """Rounding anywhere else keeps TensorRT from fusing a convolution with what follows."""
        skips = skip_branches(graph)

        def wanted(node: Node) -> list[str]:
            return [skips[node]] if node in skips else node.inputs[:1] if node.weighted else []

        layers = {node.output: 127 for node in graph.nodes if node.weighted}
        return Scheme(mark(graph, wanted), layers, "symmetric")

    def fp32_layers(
        self, graph: Graph, images: Sequence[Array], integer: Collection[str]
    ) -> tuple[str, ...]:
        if self.precision == "fp32":
            return ()
        # Beside int8 layers too, TensorRT runs the rest in fp16 unless it is told otherwise.
        nodes = [
            n for n in overflowing(graph, images) if n.output not in integer and n.op != "Quantize"
        ]
        names = tuple(node.output for node in nodes)
        if self.version < (8, 4) and build_options(self.version, self.precision, names).pinned:
            layers = ", ".join(dict.fromkeys(node.layer for node in nodes))
            raise EdgeCNNError(
                f"fp16 cannot hold the values in {layers}, and the trtexec of TensorRT "
                f"{self.device.version} cannot keep single layers in fp32. Use "
                f"{option('precision', 'fp32')}."
            )
        return names

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        if self.precision == "fp16":
            content = onnx_file.to_bytes(HalfWriter(graph, plan.fp32_layers).write())
        else:
            content = onnx_file.to_bytes(QdqWriter(graph, plan.quantisation).write())
        file = onnx_file.save(content, folder)
        del content
        stored = onnx.load(file)
        check_model(stored, self.version)
        command = trtexec_line(self.version, self.precision, plan.fp32_layers)
        return Written(*float_ends(graph), onnx_file.operators(stored), command)
