"""Starting and timing bundles on one machine, through its runtime's Python module."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from edgecnn.benchmark.energy import Meter
from edgecnn.benchmark.frames import Camera, runner_on
from edgecnn.benchmark.results import Energy, Frames, Runtime
from edgecnn.board.engine import Engine, Step
from edgecnn.board.machine import Conditions
from edgecnn.core import progress
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.core.records import from_json
from edgecnn.remote.board import LONG_S, Board
from edgecnn.remote.engine import BoardEngine, RemoteEngine, Subject, loaded
from edgecnn.verification.board import check_reference

_PROFILED_CALLS = 100
_FOR_POWER_S = (0.8, 3.0)  # the least and the most
_STEADY = 0.75  # the last part of that, once the sensor has caught up


@dataclass(frozen=True)
class Start:
    """From loading a bundle and running it once. None is for what a timer cannot tell."""

    runtime: Runtime
    load_ms: float | None = None
    first_ms: float | None = None
    peak_memory_bytes: int | None = None
    reference_snr_db: float | None = None


@dataclass(frozen=True)
class Series:
    """One subject's times in milliseconds, round by round."""

    runtime: Runtime
    rounds: list[Array]
    warm_up_calls: int | None = None
    steady: bool = True
    energy: Energy | None = None
    frames: Frames | None = None


class Timer:
    includes = (
        "copying the input in and the outputs out (on a GPU, both transfers), "
        "but no pre- or post-processing"
    )

    def __init__(self, board: Board, camera: Camera | None = None) -> None:
        self.board, self._camera = board, camera
        if camera:
            self.includes = (
                f"all from a {camera.width}×{camera.height} frame of {camera.format} in memory to "
                "the answers"
            )

    @cached_property
    def _frames(self) -> dict[str, object] | None:
        return self._camera.for_worker(runner_on(self.board)) if self._camera else None

    @cached_property
    def meter(self) -> Meter:
        return Meter(self.board)

    def start(self, subject: Subject) -> Start:
        """In a fresh process, so that the load time and the memory are this bundle's alone."""
        if self._frames and subject.bundle.manifest.preprocessing is None:
            raise EdgeCNNError(
                f"'{subject.bundle}' does not say how a picture becomes its input. Leave out "
                f"{option('frames')}, or give a bundle that takes pictures."
            )
        with self._loaded([subject]) as starts:
            return starts[0]

    def time(
        self, subjects: Sequence[Subject], seconds: float, energy: bool = True
    ) -> tuple[list[Series], Conditions]:
        """In interleaved rounds, for about `seconds` each."""
        board, meter = self.board, self.meter
        request = {"op": "time", "seconds": seconds, "frames": self._frames}
        with self._loaded(subjects) as starts:
            # However slow a model is, it is called some twenty times.
            slow_s = sum(start.first_ms or 0 for start in starts) / 1e3 * 40
            limit_s = LONG_S + 3 * seconds * len(subjects) + slow_s
            with progress.percent_bar(board.label("Timing")) as done:
                reply, blobs = board.work("timing", limit_s, done=done, **request)
            busy_s = min(max(seconds, _FOR_POWER_S[0]), _FOR_POWER_S[1])
            loads = (partial(self._repeat, index, busy_s, limit_s) for index in range(len(starts)))
            energies = [meter.energy(load, busy_s * _STEADY) if energy else None for load in loads]
        parts = zip(starts, blobs, reply["counts"], reply["warm_ups"], energies, strict=True)
        series = []
        for start, blob, counts, warm, used in parts:
            rounds = np.split(np.frombuffer(blob, "<f8") * 1e3, np.cumsum(counts)[:-1])
            series.append(Series(start.runtime, rounds, warm["calls"], warm["steady"], used))
        if self._camera:
            series = [
                replace(each, frames=self._camera.result(split, np.concatenate(each.rounds).mean()))
                for each, split in zip(series, reply["parts"], strict=True)
            ]
        return series, meter.noted(from_json(Conditions, reply["conditions"]))

    def _repeat(self, index: int, seconds: float, limit_s: float) -> float:
        step = "measuring the power"
        reply, _ = self.board.work(step, limit_s, op="repeat", index=index, seconds=seconds)
        return float(reply["ms"])

    def profile(self, subject: Subject) -> list[Step] | None:
        board = self.board
        with self._loaded([subject]), progress.stage(board.label("Profiling")):
            reply, _ = board.work("profiling", LONG_S, op="profile", calls=_PROFILED_CALLS)
        steps = reply["steps"]
        return None if steps is None else [Step(**step) for step in steps]

    @contextmanager
    def _loaded(self, subjects: Sequence[Subject]) -> Iterator[list[Start]]:
        """A worker that has loaded each subject, and got the right outputs from it."""
        with loaded(self.board, subjects) as opened:
            yield list(map(_start, opened))


def runtime_of(engine: Engine) -> Runtime:
    info = engine.info
    return Runtime(info.runtime, info.version, info.device, info.precision, info.threads)


def reference_db(engine: BoardEngine) -> float | None:
    """None for a file that was never verified, such as another tool's."""
    return check_reference(engine) if engine.bundle.manifest.verification else None


def _start(engine: RemoteEngine) -> Start:
    return Start(runtime_of(engine), reference_snr_db=reference_db(engine), **engine.costs)
