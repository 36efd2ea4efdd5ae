"""Starting and timing bundles on one machine, through its runtime's Python module."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from edgecnn import progress
from edgecnn.benchmark import boards
from edgecnn.benchmark.boards import Board
from edgecnn.benchmark.reference import check_reference, unpack_outputs
from edgecnn.benchmark.results import Conditions, Runtime
from edgecnn.runtime.board.bundle import Bundle
from edgecnn.runtime.board.engines.base import EngineInfo, Step
from edgecnn.runtime.board.errors import EdgeCNNError
from edgecnn.runtime.board.records import from_json
from edgecnn.runtime.board.spec import Array

_PROFILED_CALLS = 100


@dataclass(frozen=True)
class Subject:
    """What is timed. Unless `keep`, a board forgets the bundle afterwards."""

    bundle: Bundle
    threads: int | None = None
    keep: bool = True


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


class Timer(Protocol):
    includes: str
    warnings: tuple[str, ...]

    def start(self, subject: Subject) -> Start:
        """In a fresh process, so that the load time and the memory are this bundle's alone."""

    def time(self, subjects: Sequence[Subject], seconds: float) -> tuple[list[Series], Conditions]:
        """In interleaved rounds, for about `seconds` each."""

    def profile(self, subject: Subject) -> list[Step] | None: ...


class EngineTimer:
    includes = (
        "copying the input in and the outputs out (on a GPU, both transfers), "
        "but no pre- or post-processing"
    )
    warnings: tuple[str, ...] = ()

    def __init__(self, board: Board) -> None:
        self._board = board
        self._built: set[str] = set()

    def start(self, subject: Subject) -> Start:
        with self.loaded([subject]) as starts:
            return starts[0]

    def time(self, subjects: Sequence[Subject], seconds: float) -> tuple[list[Series], Conditions]:
        board = self._board
        with self.loaded(subjects) as starts, progress.percent_bar(board.label("Timing")) as done:
            # However slow a model is, it is called some twenty times.
            slow_s = sum(start.first_ms or 0 for start in starts) / 1e3 * 40
            limit_s = boards.LONG_S + 3 * seconds * len(subjects) + slow_s
            reply, blobs = board.work("timing", limit_s, op="time", seconds=seconds, done=done)
        parts = zip(starts, blobs, reply["counts"], reply["warm_ups"], strict=True)
        series = [
            Series(
                start.runtime,
                np.split(np.frombuffer(blob, "<f8") * 1e3, np.cumsum(counts)[:-1]),
                warm["calls"],
                warm["steady"],
            )
            for start, blob, counts, warm in parts
        ]
        return series, from_json(Conditions, reply["conditions"])

    def profile(self, subject: Subject) -> list[Step] | None:
        board = self._board
        with self.loaded([subject]), progress.stage(board.label("Profiling")):
            reply, _ = board.work("profiling", boards.LONG_S, op="profile", calls=_PROFILED_CALLS)
        steps = reply["steps"]
        return None if steps is None else [Step(**step) for step in steps]

    @contextmanager
    def loaded(self, subjects: Sequence[Subject]) -> Iterator[list[Start]]:
        """A worker that has loaded each subject, and got the right outputs from it."""
        board = self._board
        paths = [board.place(subject.bundle, subject.keep) for subject in subjects]
        for subject, path in zip(subjects, paths, strict=True):
            if subject.bundle.manifest.target.runtime == "tensorrt" and path not in self._built:
                # In a process of its own, or the builder would count as load time and memory.
                with board.worker(), progress.stage(board.label("Building the TensorRT engine")):
                    step = "building the TensorRT engine"
                    board.work(step, boards.BUILD_S, op="open", path=path, threads=None)
                self._built.add(path)
        with board.worker():
            with progress.stage(board.label("Loading")):
                starts = list(map(self._open, subjects, paths))
            yield starts

    def _open(self, subject: Subject, path: str) -> Start:
        bundle = subject.bundle
        reply, blobs = self._board.work(
            "loading the model", boards.LONG_S, op="open", path=path, threads=subject.threads
        )
        info = EngineInfo(**reply.pop("info"))
        if info.stand_in:
            raise EdgeCNNError(
                f"This machine has no {bundle.manifest.target.device} that OpenVINO can use, and "
                "its CPU would only be a stand-in. Give --host with a machine that has one, or "
                "export with --target intel."
            )
        snr_db = check_reference(bundle, unpack_outputs(bundle, blobs), info)
        runtime = Runtime(info.runtime, info.version, info.device, info.precision, info.threads)
        return Start(runtime, reference_snr_db=snr_db, **reply)
