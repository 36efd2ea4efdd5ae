"""An Ethos-U beside a Cortex-M. Arm's Vela compiles the file, and plans its memory."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from edgecnn.backends.ethos.vela import COMPILED, compile_for
from edgecnn.backends.micro import MicroBackend, sources
from edgecnn.backends.tflite.lowering import Lowering, Style
from edgecnn.board.bundle import Bundle
from edgecnn.board.manifest import Manifest
from edgecnn.calibration.scheme import Plan
from edgecnn.core.errors import require
from edgecnn.graph.core import Graph


@dataclass(frozen=True)
class EthosBackend(MicroBackend):
    processor = "NPU"
    style: ClassVar[Style] = Style()  # Vela folds a padding into its convolution itself

    def check_room(self, graph: Graph) -> None:
        require("ethosu.vela", "ethos")
        super().check_room(graph)

    def _fit(self, graph: Graph, plan: Plan, folder: Path) -> None:
        self.write(graph, plan, folder)
        compile_for(self.device, folder, graph.shapes[graph.inputs[0]])

    def _save(self, lowering: Lowering, graph: Graph, file: Path) -> dict[str, object]:
        lowering.file.compacted().save(file)
        return {}

    def finish(self, bundle: Bundle) -> Manifest:
        npu, arena, flash = compile_for(self.device, bundle.path, bundle.manifest.input.shape)
        sources.write(bundle.path / COMPILED, bundle.path)
        return replace(bundle.manifest, npu=npu, arena_bytes=arena, flash_bytes=flash)


BACKEND = EthosBackend
