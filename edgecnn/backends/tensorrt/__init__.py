"""ONNX for TensorRT. The engine itself is built on the board."""

import logging
from collections.abc import Sequence
from pathlib import Path

from edgecnn.backends.base import Backend, Written
from edgecnn.backends.onnx.dead_channels import without_dead_channels
from edgecnn.backends.onnx.qdq import QdqWriter, integer_layers, mark, skip_branches
from edgecnn.backends.tensorrt.file import TensorRtFile
from edgecnn.backends.tensorrt.half import HalfWriter
from edgecnn.backends.tensorrt.parsers import BYTES, HALF_BOUNDS, INT8_WEIGHTS, SINCE
from edgecnn.calibration.prequantised import prequantised_form
from edgecnn.calibration.scheme import Form, Plan, Quantisation, Scheme
from edgecnn.core.arrays import Feed
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.unsupported import Objection
from edgecnn.passes import Pass
from edgecnn.passes.convolutions import plain_transposed
from edgecnn.passes.functions import expand_fused
from edgecnn.passes.roundings import symmetric_roundings

log = logging.getLogger(__name__)

_WIDTH = 16  # of its int8 kernels, in channels


class TensorRtBackend(Backend):
    runtime = "tensorrt"

    @property
    def _file(self) -> TensorRtFile:
        return TensorRtFile(self.device, self.precision)

    def objections(self, graph: Graph) -> list[Objection]:
        return self._file.objections(graph)

    @property
    def mixes_floats(self) -> bool:
        return True

    @property
    def takes_pixels(self) -> bool:
        return self._file.version >= SINCE[BYTES]

    def passes(self) -> Sequence[Pass]:
        return [expand_fused, plain_transposed] if self.precision.integer else [expand_fused]

    def form(self, graph: Graph, prequantised: bool = False) -> Form:
        """Rounding anywhere else keeps TensorRT from fusing a convolution with what follows."""
        if prequantised:
            return _without_zero_points(graph)
        skips, layers = skip_branches(graph), {n.output: 127 for n in integer_layers(graph)}

        def wanted(node: Node) -> list[str]:
            return [skips[node]] if node in skips else node.inputs[: node.output in layers]

        marked, marks = mark(graph, wanted)
        return Form(marked, Scheme(tuple((name,) for name in marks), layers, "symmetric"))

    def plan(
        self,
        graph: Graph,
        quantisation: Quantisation,
        images: Sequence[Feed],
        in_float: Sequence[Node] = (),
    ) -> Plan:
        return self._file.plan(graph, quantisation, images, in_float)

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        """Where an fp16 graph would be misread, the builder makes one of an fp32 graph."""
        version = self._file.version
        if plan.half_arithmetic and version >= SINCE[HALF_BOUNDS]:
            return self._file.write(graph, plan, HalfWriter(graph, plan.fp32_layers), folder)
        real_weights = version < SINCE[INT8_WEIGHTS]
        narrowed = without_dead_channels(graph, plan.quantisation, _WIDTH)
        writer = QdqWriter(*narrowed, plan.fp32_layers, real_weights)
        return self._file.write(graph, plan, writer, folder)


def _without_zero_points(graph: Graph) -> Form:
    if any(node.op == "Quantize" and node.attrs["zero_point"] for node in graph.nodes):
        log.warning(
            "TensorRT has no zero points, so activations with one keep their range but get a "
            "coarser scale. To keep every scale, quantise the model with symmetric int8."
        )
    return prequantised_form(symmetric_roundings(graph))


BACKEND = TensorRtBackend
