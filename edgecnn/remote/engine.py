"""Bundles that are loaded on a machine, and run there. Pre- and post-processing stay here."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import Engine, EngineInfo
from edgecnn.board.spec import Tensor
from edgecnn.core import progress
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.remote.board import BUILD_S, LONG_S, Board, Host


@dataclass(frozen=True)
class Subject:
    """What to load. Unless `keep`, a board forgets the bundle afterwards."""

    bundle: Bundle
    threads: int | None = None
    keep: bool = True


class BoardEngine(Engine):
    """`first` are its outputs for the reference input."""

    first: list[Array]

    @abstractmethod
    def latencies(self, seconds: float) -> Array:
        """In milliseconds, of the calls in about that time."""


class RemoteEngine(BoardEngine):
    """In the board's Python. `costs` are those of getting as far as the first outputs."""

    def __init__(self, board: Board, subject: Subject, path: str) -> None:
        super().__init__(subject.bundle, subject.threads)
        self._board = board
        self.costs, blobs = board.work(
            "loading the model",
            LONG_S,
            op="open",
            path=path,
            threads=subject.threads,
            delegate=subject.bundle.other_delegate,
        )
        self._index, self.info = self.costs.pop("index"), EngineInfo(**self.costs.pop("info"))
        self.first = self._unpack(blobs)
        if self.info.stand_in:
            raise EdgeCNNError(
                f"This machine has no {self.bundle.manifest.target.device} that "
                f"{self.info.runtime} can use, and its CPU would only be a stand-in. Give "
                f"{option('host')} with a machine that has one, or export for its CPU."
            )

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        with naming(self._board.host):
            reply = self._board.work(
                "running the model",
                LONG_S,
                *(x.tobytes() for x in stored),
                op="run",
                index=self._index,
            )
        return self._unpack(reply[1])

    def latencies(self, seconds: float) -> Array:
        return self.latencies_of_all(seconds)[self._index]

    def latencies_of_all(self, seconds: float) -> list[Array]:
        """Of every engine that was loaded with this one, timed in turns."""
        limit_s = LONG_S + self.costs["first_ms"] / 1e3 * 40
        _, blobs = self._board.work("timing", limit_s, op="time", seconds=seconds)
        return [np.frombuffer(blob, "<f8") * 1e3 for blob in blobs]

    def _unpack(self, blobs: Sequence[bytes]) -> list[Array]:
        return list(map(Tensor.from_bytes, self.bundle.manifest.outputs, blobs))


@contextmanager
def loaded(board: Board, subjects: Sequence[Subject]) -> Iterator[list[RemoteEngine]]:
    """All in one fresh process."""
    paths = [board.place(subject.bundle, subject.keep) for subject in subjects]
    for subject, path in zip(subjects, paths, strict=True):
        if subject.bundle.engine.builds and path not in board.built:
            # In a process of its own, or the builder would count as load time and memory.
            with board.worker(), progress.percent_bar(board.label("Building the engine")) as done:
                request = {"op": "open", "path": path, "threads": None}
                board.work("building the engine", BUILD_S, done=done, **request)
            board.built.add(path)
    with board.worker():
        with progress.stage(board.label("Loading")):
            opened = [RemoteEngine(board, *pair) for pair in zip(subjects, paths, strict=True)]
        yield opened


@contextmanager
def naming(host: Host) -> Iterator[None]:
    try:
        yield
    except EdgeCNNError as error:
        raise EdgeCNNError(f"{host.name}: {error}") from error
