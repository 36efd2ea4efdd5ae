"""TFLite Micro on a Cortex-M: the TFLite lowering, with fewer operators and a plan for its RAM."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from edgecnn.backends.base import Backend, Written
from edgecnn.backends.micro import cmsis, fitting, sources
from edgecnn.backends.micro.operators import RESOLVER_CALLS, spelled_activations, tabulate
from edgecnn.backends.micro.scratch import Library
from edgecnn.backends.tflite import TfliteBackend, pointwise
from edgecnn.backends.tflite.file import ModelFile, read_operators
from edgecnn.backends.tflite.lowering import Lowering, Style
from edgecnn.board.bundle import Bundle
from edgecnn.board.manifest import Manifest
from edgecnn.calibration.scheme import Affine, Plan
from edgecnn.calibration.search import nearest
from edgecnn.core.errors import TooLarge, require
from edgecnn.graph.core import Graph
from edgecnn.graph.unsupported import Objection
from edgecnn.passes import Pass, affine

log = logging.getLogger(__name__)

_ANY_SCALE = Affine(0.05, 0)


@dataclass(frozen=True)
class MicroBackend(TfliteBackend):
    library: Library = field(default_factory=Library)

    runtime = "tflite-micro"
    style: ClassVar[Style] = Style(transposed_axes=cmsis.TRANSPOSED_AXES, narrow_types=True)

    def passes(self) -> Sequence[Pass]:
        usual = [tabulate if each is pointwise.tabulate else each for each in super().passes()]
        first = usual.index(affine.fold_into_previous)
        return [*usual[:first], spelled_activations, *usual[first:]]

    def objections(self, graph: Graph) -> list[Objection]:
        return Lowering(graph).rehearse(RESOLVER_CALLS)

    def serving(self, manifest: Manifest) -> Backend:
        return replace(self, library=Library.of(manifest, self.device))

    def check_room(self, graph: Graph) -> None:
        """A file's needs do not depend on its scales, so any will do."""
        require("tflite_micro", "micro")
        if self.device.ram is None and self.device.flash is None:
            return
        form = self.form(graph)
        fixed, scales = form.scheme.fixed, dict[str, Affine]()
        for group in form.scheme.groups:
            scales |= dict.fromkeys(
                group, next((fixed[n] for n in group if n in fixed), _ANY_SCALE)
            )
        with TemporaryDirectory() as folder:
            self._fit(form.graph, Plan(nearest(form, scales)), Path(folder))

    def _fit(self, graph: Graph, plan: Plan, folder: Path) -> None:
        self.write(graph, plan, folder)

    def open_gates(self, graph: Graph, only: Collection[str] | None = None) -> Graph:
        opened = super().open_gates(graph, only)
        try:
            if only is None and len(opened.nodes) > len(graph.nodes):
                self.check_room(opened)
        except TooLarge:
            log.warning(
                "The operators that keep its gated activations accurate would not fit, so it does "
                "without. More memory, or a smaller input, would make room for them."
            )
            return graph
        return opened

    def spellings(self) -> Sequence[Backend]:
        return ()

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        lowering = Lowering(graph, plan.quantisation, plan.fp32_layers, self.style)
        inputs, outputs = lowering.run()
        file = folder / "model.tflite"
        facts = self._save(cmsis.exact(lowering.file), graph, file)
        return Written(inputs, outputs, read_operators(file), facts=facts)

    def _save(self, file: ModelFile, graph: Graph, path: Path) -> dict[str, object]:
        return fitting.save(file, self.device, self.library, graph.shapes[graph.inputs[0]], path)

    def finish(self, bundle: Bundle) -> Manifest:
        sources.write(bundle.model_files[0], bundle.path)
        return bundle.manifest


BACKEND = MicroBackend
