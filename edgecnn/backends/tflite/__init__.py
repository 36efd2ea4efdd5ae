"""Our own lowering to TFLite: int8 throughout, or fp32."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgecnn.backends.base import Backend, Written
from edgecnn.backends.tflite import pointwise
from edgecnn.backends.tflite.file import read_operators
from edgecnn.backends.tflite.lowering import Lowering, Style
from edgecnn.backends.tflite.scheme import integer_form
from edgecnn.calibration.scheme import Form, Plan
from edgecnn.core.arrays import Feed
from edgecnn.core.plugins import modules_in
from edgecnn.graph.core import Graph
from edgecnn.graph.unsupported import Objection
from edgecnn.passes import Pass, affine, convolutions, functions, gates, norms, shapes, softmax

modules_in(__name__)  # each file registers its lowerings


@dataclass(frozen=True)
class TfliteBackend(Backend):
    pairs_pixels: bool = True

    runtime, reads_onnx, integer_outputs = "tflite", False, True

    def passes(self) -> Sequence[Pass]:
        integer = self.precision.integer
        return [
            convolutions.plain_transposed,
            convolutions.average_as_depthwise,
            *[norms.squares_as_dot] * integer,
            functions.name_functions,  # before any folding, which would take a GELU's closing 0.5
            affine.fold_into_previous,
            affine.fold_into_next,
            shapes.flatten_channels_last,
            *[norms.divide_by_reciprocal, affine.as_depthwise, pointwise.tabulate] * integer,
            shapes.fewer_axes,
            shapes.merge_moves,
        ]

    def objections(self, graph: Graph) -> list[Objection]:
        return Lowering(graph).rehearse()

    def adapt(self, graph: Graph, images: Sequence[Feed], generated: bool) -> Graph:
        return softmax.refine_softmaxes(graph, images, generated)

    def open_gates(self, graph: Graph, only: Collection[str] | None = None) -> Graph:
        return gates.split_products(graph, only)

    def form(self, graph: Graph) -> Form:
        return integer_form(graph)

    def given_form(self, graph: Graph) -> Form:
        return integer_form(graph)

    def spellings(self) -> Sequence[Backend]:
        return [replace(self, pairs_pixels=False)] * self.precision.integer

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        style = Style(spells_hard_swish=True, pairs_pixels=self.pairs_pixels)
        lowering = Lowering(graph, plan.quantisation, plan.fp32_layers, style)
        source, outputs = lowering.run()
        lowering.file.save(folder / "model.tflite")
        return Written(source, outputs, read_operators(folder / "model.tflite"))


BACKEND = TfliteBackend
