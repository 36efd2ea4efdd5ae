"""TFLite for a board that runs Linux: static int8, or fp32."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgecnn.backends.base import Backend, Written
from edgecnn.backends.tflite.dynamic import DynamicTfliteBackend, trunk
from edgecnn.backends.tflite.writing import write_for_xnnpack
from edgecnn.calibration.scheme import Plan
from edgecnn.graph.core import Graph
from edgecnn.lowering import lower
from edgecnn.lowering.passes import passes_for
from edgecnn.lowering.scheme import integer_form
from edgecnn.passes import Pass


@dataclass(frozen=True)
class TfliteBackend(Backend):
    pairs_pixels: bool = True

    runtime, reads_onnx = "tflite", False
    integer_outputs = rounds_before_activations = slow_gains = True
    objections = staticmethod(lower.objections)
    form = staticmethod(integer_form)

    @property
    def mixes_floats(self) -> bool:
        return True

    def passes(self) -> Sequence[Pass]:
        return passes_for(self.precision.integer)

    def dynamic(self, graph: Graph) -> Sequence[Backend]:
        trunks = (True, False) if trunk(graph) else (False,)
        return [DynamicTfliteBackend(self.device, self.precision, each) for each in trunks]

    def spellings(self) -> Sequence[Backend]:
        return [replace(self, pairs_pixels=False)] if self.precision.integer else []

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        return write_for_xnnpack(graph, plan, folder, self.pairs_pixels)


BACKEND = TfliteBackend
