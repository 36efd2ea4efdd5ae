"""TFLite for an NPU behind a delegate: fully integer, with only the operators that it takes."""

from collections.abc import Sequence
from pathlib import Path

from edgecnn.backends.base import Backend, Written
from edgecnn.backends.imx.operators import ACCEPTED
from edgecnn.backends.tflite import file
from edgecnn.calibration.scheme import Plan
from edgecnn.core.errors import EdgeCNNError, option, unknown
from edgecnn.graph.core import Graph
from edgecnn.graph.unsupported import Objection
from edgecnn.lowering import lower
from edgecnn.lowering.dead_channels import without_dead_channels
from edgecnn.lowering.passes import passes_for
from edgecnn.lowering.scheme import integer_form
from edgecnn.passes import Pass

_STYLE = lower.Style(transposed_axes=4, narrow_types=True)


class ImxBackend(Backend):
    runtime, processor, reads_onnx = "tflite", "NPU", False
    integer_outputs = rounds_before_activations = True
    form = staticmethod(integer_form)

    @property
    def _accepted(self) -> frozenset[str] | None:
        """None for an NPU that we know nothing of."""
        if (npu := self.device.npu) and npu not in ACCEPTED:
            raise unknown("npu", npu, ACCEPTED)
        return ACCEPTED[npu] if npu else None

    def passes(self) -> Sequence[Pass]:
        return passes_for(self.precision.integer, microcontroller=True)

    def objections(self, graph: Graph) -> list[Objection]:
        found, tables = lower.objections(graph, self._accepted), "GATHER" in (self._accepted or ())
        functions = (n for n in graph.nodes if n.op == "Table" and self._accepted and not tables)
        return found + [Objection("function", n.layer, "which needs a table") for n in functions]

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        program, inputs, outputs = lower.lower(graph, plan, _STYLE)
        for op in program.operators if self._accepted else ():
            if op.kind not in (self._accepted or ()) or op.output.dtype == "float32":
                raise EdgeCNNError(
                    f"The NPU of '{self.device.name}' cannot compute '{op.output.name}', a "
                    f"{op.kind} in {op.output.dtype}. To leave it to the CPU, export with "
                    f"{option('target', 'arm')} {option('delegate', self.device.delegate)}."
                )
        file.save(without_dead_channels(program), folder / file.NAME)
        return Written(inputs, outputs, file.read_operators(folder / file.NAME))


BACKEND = ImxBackend
