"""Several machines at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from typing import TypeVar

from edgecnn.core import progress
from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.remote.board import Board, Host

T = TypeVar("T")


@dataclass(frozen=True)
class Failure:
    """`subject` is the bundle or target that failed, or None for the whole machine."""

    host: str | None
    subject: str | None
    error: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.host, self.subject, self.error)))


class Fleet:
    """Boards that work at once. One that fails joins `failures`, and the others go on."""

    def __init__(self, boards: Sequence[Board]) -> None:
        self.boards = list(boards)
        self.failures: list[Failure] = []

    def each(self, job: Callable[[Board], T]) -> list[T]:
        """The results of the boards that finished, in their order."""
        boards, results = self.boards, []
        with ThreadPoolExecutor(max(len(boards), 1)) as pool:
            try:
                futures = [pool.submit(copy_context().run, job, board) for board in boards]
                errors = [future.exception() for future in futures]
            except BaseException:  # Ctrl-C: hanging up ends the jobs, there and in our threads
                for board in boards:
                    board.close()
                raise
        self.boards = []
        for board, future, error in zip(boards, futures, errors, strict=True):
            if isinstance(error, EdgeCNNError) and not isinstance(error, UsageError):
                self.failures.append(Failure(board.host.name, None, str(error)))
            else:
                results.append(future.result())
                self.boards.append(board)
        return results


@contextmanager
def connect(hosts: Sequence[Host]) -> Iterator[Fleet]:
    with ExitStack() as stack:
        boards = []
        for host in hosts:
            boards.append(Board(host))
            stack.callback(boards[-1].close)
        fleet = Fleet(boards)
        with progress.stage("Connecting"):
            fleet.each(Board.connect)
        yield fleet
