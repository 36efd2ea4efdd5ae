"""Verifying an export on the board itself, and mending what goes wrong only there."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgecnn.board.bundle import Bundle
from edgecnn.board.manifest import BoardCheck, Speed, Verification
from edgecnn.board.spec import Precision
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.core.files import sha256
from edgecnn.core.progress import stage
from edgecnn.export.checks import Checks
from edgecnn.export.reference_input import plain
from edgecnn.export.target_model import TargetModel, open_written, seal
from edgecnn.graph.core import Graph, Node
from edgecnn.remote.board import Board
from edgecnn.remote.engine import BoardEngine, Subject, loaded
from edgecnn.remote.opening import opened
from edgecnn.verification.errors import ArithmeticMismatch, VerificationError, listed
from edgecnn.verification.evidence import simulate
from edgecnn.verification.parity import suspects

log = logging.getLogger(__name__)

_MOST_REPAIRS = 8
_TIMING_S, _MEASURABLE = 0.5, 1.02


@dataclass(frozen=True)
class OnBoard:
    """Of a file that has passed on the workstation. `scratch` is a folder to work in."""

    board: Board
    checks: Checks
    scratch: Path

    def passed(self, model: TargetModel) -> tuple[TargetModel, Verification]:
        """The model in its fastest spelling, with a higher precision where the board needs it."""
        in_float: list[Node] = []
        with self.board.locked():
            model, repairs = self._fastest(model), 0
            while True:
                kept = [node.layer for node in in_float]
                try:
                    return model, self._verified(model, kept)
                except ArithmeticMismatch as error:
                    if (repairs := repairs + 1) > _MOST_REPAIRS:
                        where = f"That is with {listed(kept)} in float already."
                        raise self._failure(error, where) from None
                    model, in_float = self._mended(model, in_float, error)

    def _fastest(self, model: TargetModel) -> TargetModel:
        """The usual one, unless the board runs another measurably faster."""
        if not (others := model.backend.spellings()):
            return model
        with ExitStack() as stack:
            models = [model, *(replace(model, backend=other) for other in others)]
            bundles = [stack.enter_context(self._sealed(each)) for each in models]
            if len({sha256(bundle.model_files[0]) for bundle in bundles}) == 1:
                return model
            subjects = [Subject(bundle, keep=False) for bundle in bundles]
            engines = stack.enter_context(loaded(self.board, subjects))
            with stage(self.board.label("Timing")):
                times = [float(np.median(x)) for x in engines[0].latencies_of_all(_TIMING_S)]
        return models[int(np.argmin([times[0] / _MEASURABLE, *times[1:]]))]

    def _verified(self, model: TargetModel, kept: list[str]) -> Verification:
        images = self.checks.reference.images.checked
        simulated = simulate(model.graph, model.plan, images)
        with self._opened(model) as engine:
            verification = self.checks.verify(engine, simulated, thorough=False)
            with stage(self.board.label("Timing")):
                p50, p90 = np.percentile(engine.latencies(_TIMING_S), (50, 90)).round(6).tolist()
        layers = tuple(dict.fromkeys(kept))
        check = BoardCheck(self.board.machine, engine.info.threads, p50, p90, layers)
        return replace(verification, board=check, speed=self._speed(p50))

    def _speed(self, p50: float) -> Speed | None:
        """None also if the board cannot take the fp32 file, which may be too large for it."""
        if (baseline := self.checks.baseline) is None:
            return None
        try:
            with self._opened(baseline.model()) as exact, stage(self.board.label("Timing fp32")):
                fp32_ms = float(np.median(exact.latencies(_TIMING_S)))
        except EdgeCNNError:
            return None
        baseline.check(fp32_ms, p50, self.board.machine)
        return Speed(round(fp32_ms / p50, 2), self.board.machine.hardware)

    def _mended(
        self, model: TargetModel, in_float: list[Node], error: ArithmeticMismatch
    ) -> tuple[TargetModel, list[Node]]:
        graph, plan, images = model.graph, model.plan, self.checks.reference.images.checked
        nodes = suspects(error, graph, plan, images, lambda part: self._opened(model, part))
        layers = [node.layer for node in nodes]
        in_float = list(dict.fromkeys([*in_float, *nodes]))
        better = model.with_in_float(in_float, self.checks.reference.images.calibration)
        if model.manifest.precision is Precision.FP32 or set(better.plan.fp32_layers) == set(
            plan.fp32_layers
        ):
            where = f"The error arises in {listed(layers)}." if nodes else ""
            raise self._failure(error, where) from None
        log.warning(
            "%s computes %s wrongly in %s, so they stay in float. %s",
            *(self.board.host.name, listed(layers), model.manifest.precision, error.finding),
        )
        return better, in_float

    def _failure(self, error: ArithmeticMismatch, where: str) -> VerificationError:
        """Not a mismatch, for which the workstation would try other weights."""
        return VerificationError(
            f"The file is right here, but wrong on {self.board.host.name}. {error.finding} {where} "
            f"Use a higher {option('precision')}, or the entry that `edgecnn doctor` names for it."
        )

    @contextmanager
    def _sealed(self, model: TargetModel) -> Iterator[Bundle]:
        with TemporaryDirectory(dir=self.scratch) as folder:
            here = open_written(model.backend, model.write(Path(folder)))
            feed = plain(model.manifest, self.checks.reference.images.calibration)[0]
            bundle = Bundle(Path(folder), seal(model.backend, here, feed, None))
            del here
            yield bundle

    @contextmanager
    def _opened(self, model: TargetModel, part: Graph | None = None) -> Iterator[BoardEngine]:
        with (
            self._sealed(model.up_to(part)) as bundle,
            opened(self.board, Subject(bundle, keep=False)) as engine,
        ):
            yield engine
