"""Running the source, the simulation and the written file on the same images."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch

from edgecnn.board.engine import Engine
from edgecnn.board.outputs import OutputMap
from edgecnn.calibration.fake_quantisation import fake_quantised
from edgecnn.calibration.images import Images, ImageSets, run_all
from edgecnn.calibration.scheme import HALF_SAFE, Plan
from edgecnn.core.progress import track
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.verification.agreement import Pair
from edgecnn.verification.offsets import Offsets
from edgecnn.verification.sqnr import Runs

_IN_A_ROW = 8  # images, since each runtime's threads keep the cores busy for a while after a run


@dataclass(frozen=True)
class Simulated:
    """With `half`, the target computes in fp16, which the layers in `overflows` all but exceed."""

    outputs: Runs
    half: bool
    overflows: tuple[str, ...]


def simulate(graph: Graph, plan: Plan, images: Images) -> Simulated:
    executor, overflows = fake_quantised(graph, plan.quantisation), set[str]()
    if plan.half_constants:
        _store_in_half(executor, plan.fp32_layers, *plan.half_constants)
    producers, round_to_integers = graph.producers(), executor.hook
    exact = {name for name, node in producers.items() if node.output in plan.fp32_layers}
    exact |= {*graph.types, *plan.quantisation.tensors}

    def round_to_half(name: str, value: torch.Tensor) -> torch.Tensor:
        if name in exact:
            return round_to_integers(name, value)
        if bool((value.abs().nan_to_num(0, 0) > HALF_SAFE).any()):  # infinity came from further up
            overflows.add(name)
        return value.half().float()

    executor.hook = round_to_half if plan.half_arithmetic else round_to_integers
    outputs = run_all(executor, images, "Simulating")
    names = (name for name in (*graph.inputs, *producers) if name in overflows)
    layers = dict.fromkeys((producers[x].layer if x in producers else "") or x for x in names)
    return Simulated(outputs, plan.half_arithmetic, tuple(layers))


def _store_in_half(executor: Executor, kept: Collection[str], least: float, most: float) -> None:
    halved = (n for n in executor.graph.nodes if n.operator.any_float and n.output not in kept)
    for name in executor.constants.keys() & {name for node in halved for name in node.inputs}:
        x = executor.constants[name]
        if x.is_floating_point() and least <= torch.linalg.vector_norm(x, torch.inf) <= most:
            executor.constants[name] = x.half().float()


@dataclass(frozen=True)
class Evidence:
    """Some images' outputs: from the source, the simulation and the exported file.

    The last `calibrated` images also served for calibration. They flatter the export, so they can
    fail it but are in none of its decibels. `more` gives the outputs of the source and the file for
    further such images: as a doubt demands, or with `thorough` all, so that rare classes turn up.
    With `stand_in`, the file did not run in its target's fp16, and only the simulation shows that;
    `overflows` are the layers that it found too large. A source that itself computes in integers
    has `unrounded` outputs too, by which the file's arithmetic is judged.
    """

    source: Runs
    simulated: Runs
    exported: Runs
    runtime: str
    generated: bool
    calibrated: int = 0
    more: Callable[[], Iterable[Pair]] = tuple
    stand_in: bool = False
    overflows: Sequence[str] = ()
    thorough: bool = False
    offsets: Offsets = field(default_factory=Offsets)
    unrounded: Runs | None = None

    @property
    def held_out(self) -> int:
        return len(self.source[0]) - self.calibrated

    def pairs(self, outputs: OutputMap) -> Iterator[Pair]:
        """As the source model gives them."""
        sides = (map(outputs.joined, zip(*x, strict=True)) for x in (self.source, self.exported))
        return zip(*sides, strict=True)


@dataclass(frozen=True)
class Reference:
    """The source's `outputs` for the images that are checked, cut as the file's are. The source
    itself was let go to save memory, and `reopen` brings it back."""

    images: ImageSets
    outputs: Runs
    reopen: Callable[[], Source]
    offsets: Offsets = field(default_factory=Offsets)
    unrounded: Runs | None = None

    def evidence(self, simulated: Simulated | None, engine: Engine, thorough: bool) -> Evidence:
        """Without a simulation, the file stands in for its own."""
        checked, info = self.images.checked, engine.info
        exported = run_all(engine.run_real, checked, "Verifying")
        simulated = simulated or Simulated(exported, False, ())
        return Evidence(
            self.outputs,
            simulated.outputs,
            exported,
            f"{info.runtime} {info.version} ({info.device})",
            checked.generated,
            self.images.borrowed,
            lambda: self.more(engine),
            info.stand_in and simulated.half,
            simulated.overflows,
            thorough,
            self.offsets,
            self.unrounded,
        )

    def more(self, engine: Engine) -> Iterator[Pair]:
        """A factory that draws new weights each time can give no more evidence."""
        if not (images := self.images.spare):
            return
        source, known = self.reopen(), self.outputs[0][0]
        cut = engine.bundle.manifest.output_map.cut
        again = cut(source.run(self.images.checked[0]))[0]
        if np.allclose(again, known, 1e-3, 1e-3 * np.abs(known).max()):
            shown = track(images, "Comparing more answers", len(images))
            while some := list(islice(shown, _IN_A_ROW)):
                yield from zip(list(map(source.run, some)), map(engine.infer, some), strict=True)
