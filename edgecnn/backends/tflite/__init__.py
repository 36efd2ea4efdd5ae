"""Our own lowering to TFLite: int8 throughout, or fp32."""

from collections.abc import Sequence
from pathlib import Path

from edgecnn.backends.base import Plan, Writer, Written
from edgecnn.backends.tflite import layers, movement, pointwise
from edgecnn.backends.tflite.file import read_operators
from edgecnn.backends.tflite.lowering import Lowering
from edgecnn.backends.tflite.scheme import integer_scheme
from edgecnn.calibration.scheme import Scheme
from edgecnn.core.arrays import Array
from edgecnn.graph.build import rewrite
from edgecnn.graph.core import Graph
from edgecnn.graph.unsupported import Objection
from edgecnn.passes import affine, convolutions, functions, gates, norms, shapes, softmax

__all__ = ["TfliteWriter", "layers", "movement", "pointwise"]  # importing them fills LOWERINGS


class TfliteWriter(Writer):
    integer_outputs = True

    def prepare(self, graph: Graph) -> None:
        rewrite(graph, convolutions.plain_transposed, convolutions.average_as_depthwise)
        if self.precision == "int8":
            rewrite(graph, norms.squares_as_dot)
        # Before any folding, which would take the closing 0.5 out of a GELU.
        functions.name_functions(graph)
        rewrite(
            graph, affine.fold_into_previous, affine.fold_into_next, shapes.flatten_channels_last
        )
        if self.precision == "int8":
            rewrite(graph, norms.divide_by_reciprocal, affine.as_depthwise)
            functions.tabulate_functions(graph, pointwise.has_int8_kernel)
        rewrite(graph, shapes.merge_moves)

    def objections(self, graph: Graph) -> list[Objection]:
        return Lowering(graph).rehearse()

    def adapt(self, graph: Graph, images: Sequence[Array], generated: bool) -> None:
        softmax.refine_softmaxes(graph, images, generated)

    def open_gates(self, graph: Graph) -> None:
        gates.split_products(graph)

    def scheme(self, graph: Graph) -> Scheme:
        return integer_scheme(graph)

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        lowering = Lowering(graph, plan.quantisation)
        source, outputs = lowering.run()
        lowering.file.save(folder / "model.tflite")
        return Written(source, outputs, read_operators(folder / "model.tflite"))
