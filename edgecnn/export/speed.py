"""A brief timing of a file beside the one that fp32 would give, and whether int8 pays at all."""

import platform
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from edgecnn.backends import backend_for
from edgecnn.board.agent.sensors import Sensors
from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import Engine, open_engine
from edgecnn.board.machine import Machine
from edgecnn.board.manifest import Manifest, Speed
from edgecnn.board.spec import Precision
from edgecnn.board.timing import Call, brief_medians
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.progress import stage
from edgecnn.devices import Device
from edgecnn.export.convert import Imported
from edgecnn.export.target_model import TargetModel
from edgecnn.passes.roundings import roundings_as_clips

# A brief timing cannot tell a smaller loss from chance, or from the cost of the call itself.
_SLOWER, _LEAST_LOSS_MS = 0.9, 1.0


class SlowerThanFloat(Exception):
    """Of a file whose precision the user left to us."""


@dataclass(frozen=True)
class Baseline:
    """What the fp32 file is made from. `manifest` is from before any cut of the outputs. With
    `may_replace`, that file is the one to deliver if it is clearly faster on the `device`."""

    imported: Callable[[], Imported]
    manifest: Manifest
    device: Device
    may_replace: bool

    def speed_here(self, bundle: Bundle) -> Speed | None:
        """None if there can be no fp32 file, as when it would be too large for its format."""
        with stage("Timing it beside fp32"):
            try:
                exact = self.model().trial(bundle.path, threads=1)
            except EdgeCNNError:
                return None
            before, after = brief_medians([on_zeros(exact), on_zeros(open_engine(bundle, 1))])
        here = Machine(host=None, python=platform.python_version(), **Sensors().machine())
        alike = bundle.engine.made_for(self.device.target, here)
        if alike and self.device.vnni in (None, here.vnni):
            self.check(before * 1e3, after * 1e3, here)
        return Speed(round(before / after, 2), here.cpu)

    def check(self, fp32_ms: float, own_ms: float, machine: Machine) -> None:
        """For times from a machine that can stand for the target."""
        slower = fp32_ms < min(_SLOWER * own_ms, own_ms - _LEAST_LOSS_MS)
        if slower and self.may_replace and not machine.emulated:
            raise SlowerThanFloat(
                f"On {machine.label}, {self.manifest.precision} has only {fp32_ms / own_ms:.2f}× "
                "the speed of fp32"
            )

    def model(self) -> TargetModel:
        imported = self.imported()
        backend = backend_for(self.device, Precision.FP32)
        graph = roundings_as_clips(imported.graph)
        graph = replace(imported, graph=graph, backend=backend).for_target()
        return TargetModel(graph, replace(self.manifest, precision=Precision.FP32), backend)


def on_zeros(engine: Engine) -> Call:
    inputs = engine.bundle.manifest.inputs
    return partial(engine.run, tuple(np.zeros(x.stored_shape, x.dtype) for x in inputs))
