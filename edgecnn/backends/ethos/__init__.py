"""An Ethos-U beside a Cortex-M. Arm's Vela compiles the file, and plans its memory."""

from dataclasses import dataclass, replace
from pathlib import Path

from edgecnn.backends.ethos.vela import COMPILED, compile_for
from edgecnn.backends.micro import MicroBackend, sources
from edgecnn.backends.tflite.file import ModelFile
from edgecnn.board.bundle import Bundle
from edgecnn.board.manifest import Manifest
from edgecnn.calibration.scheme import Plan
from edgecnn.core.errors import require
from edgecnn.graph.core import Graph


@dataclass(frozen=True)
class EthosBackend(MicroBackend):
    processor = "NPU"

    def check_room(self, graph: Graph) -> None:
        require("ethosu.vela", "ethos")
        super().check_room(graph)

    def _fit(self, graph: Graph, plan: Plan, folder: Path) -> None:
        self.write(graph, plan, folder)
        compile_for(self.device, self.library, folder, graph.shapes[graph.inputs[0]])

    def _save(self, file: ModelFile, graph: Graph, path: Path) -> dict[str, object]:
        file.compacted().save(path)
        return {}

    def finish(self, bundle: Bundle) -> Manifest:
        facts = compile_for(self.device, self.library, bundle.path, bundle.manifest.input.shape)
        sources.write(bundle.path / COMPILED, bundle.path)
        return replace(bundle.manifest, **facts)


BACKEND = EthosBackend
