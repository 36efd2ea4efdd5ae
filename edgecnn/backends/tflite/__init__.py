"""TFLite for a board that runs Linux: int8 throughout, or fp32."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgecnn.backends.base import Backend, Written
from edgecnn.backends.tflite import file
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
    integer_outputs = rounds_before_activations = True
    objections = staticmethod(lower.objections)
    form = staticmethod(integer_form)

    def passes(self) -> Sequence[Pass]:
        return passes_for(self.precision.integer)

    def spellings(self) -> Sequence[Backend]:
        return [replace(self, pairs_pixels=False)] if self.precision.integer else []

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        style = lower.Style(spells_hard_swish=True, pairs_pixels=self.pairs_pixels)
        program, inputs, outputs = lower.lower(graph, plan, style)
        file.save(program, folder / file.NAME)
        return Written(inputs, outputs, file.read_operators(folder / file.NAME))


BACKEND = TfliteBackend
