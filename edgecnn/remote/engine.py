"""Bundles that are loaded on a machine, and run there. Pre- and post-processing stay here."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import Engine, EngineInfo
from edgecnn.board.spec import Tensor
from edgecnn.core import progress
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.remote.board import BUILD_S, LONG_S, Board, Host
from edgecnn.remote.install import lack


@dataclass(frozen=True)
class Subject:
    """What to load. Unless `keep`, a board forgets the bundle afterwards."""

    bundle: Bundle
    threads: int | None = None
    keep: bool = True


class RemoteEngine(Engine):
    """`first` are its outputs for the reference input, and `costs` those of getting that far."""

    def __init__(self, board: Board, subject: Subject, path: str) -> None:
        super().__init__(subject.bundle, subject.threads)
        self._board = board
        self.costs, blobs = board.work(
            "loading the model", LONG_S, op="open", path=path, threads=subject.threads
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

    def _unpack(self, blobs: Sequence[bytes]) -> list[Array]:
        return list(map(Tensor.from_bytes, self.bundle.manifest.outputs, blobs))


@contextmanager
def loaded(board: Board, subjects: Sequence[Subject]) -> Iterator[list[RemoteEngine]]:
    """All in one fresh process."""
    paths = [board.place(subject.bundle, subject.keep) for subject in subjects]
    for subject, path in zip(subjects, paths, strict=True):
        if subject.bundle.engine.builds and path not in board.built:
            # In a process of its own, or the builder would count as load time and memory.
            with board.worker(), progress.stage(board.label("Building the engine")):
                board.work("building the engine", BUILD_S, op="open", path=path, threads=None)
            board.built.add(path)
    with board.worker():
        with progress.stage(board.label("Loading")):
            opened = [RemoteEngine(board, *pair) for pair in zip(subjects, paths, strict=True)]
        yield opened


@contextmanager
def remote_engine(bundle: Bundle, host: Host, threads: int | None) -> Iterator[RemoteEngine]:
    """The board is ours until the end."""
    with ExitStack() as stack:
        board = Board(host)
        stack.callback(board.close)
        with naming(host):
            with progress.stage("Connecting"):
                board.connect()
            if bundle.engine.builds and board.needs_trtexec:
                raise EdgeCNNError(
                    "JetPack 4 is too old to run a model through edgecnn. `bench` can time it "
                    f"there; for its answers, leave out {option('host')}."
                )
            if missing := lack(board, bundle.engine.runtime):
                raise EdgeCNNError(missing)
            stack.enter_context(board.turn())
            [engine] = stack.enter_context(loaded(board, [Subject(bundle, threads)]))
        yield engine


@contextmanager
def naming(host: Host) -> Iterator[None]:
    try:
        yield
    except EdgeCNNError as error:
        raise EdgeCNNError(f"{host.name}: {error}") from error
