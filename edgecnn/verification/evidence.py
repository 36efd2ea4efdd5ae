"""Running the source, the simulation and the written file on the same images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgecnn.board.engine import Engine
from edgecnn.board.outputs import OutputMap
from edgecnn.calibration.images import ImageSets, run_all
from edgecnn.core.progress import track
from edgecnn.frontend.source import Source
from edgecnn.verification.agreement import Pair
from edgecnn.verification.offsets import Offsets
from edgecnn.verification.simulation import Simulated
from edgecnn.verification.sqnr import Runs


@dataclass(frozen=True)
class Evidence:
    """Some images' outputs: from the source, the simulation and the exported file.

    The last `calibrated` images also served for calibration. They flatter the export, so they can
    fail it but are in none of its decibels. `more` gives the outputs of the source and the file for
    further such images: as a doubt demands, or with `thorough` all, so that rare classes turn up.
    With `stand_in`, the file did not run in its target's fp16, and only the simulation shows that;
    `overflows` are the layers that it found too large.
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
        )

    def more(self, engine: Engine) -> Iterator[Pair]:
        """A factory that draws new weights each time can give no more evidence."""
        if not (images := self.images.spare):
            return
        source, known = self.reopen(), self.outputs[0][0]
        cut = engine.bundle.manifest.output_map.cut
        again = cut(source.run(self.images.checked[0]))[0]
        if np.allclose(again, known, 1e-3, 1e-3 * np.abs(known).max()):
            for image in track(images, "Comparing more answers", len(images)):
                yield source.run(image), engine.infer(image)
