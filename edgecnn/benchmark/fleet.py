"""Several machines at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import TypeVar

from edgecnn import progress
from edgecnn.benchmark.boards import Board, Host
from edgecnn.benchmark.results import Failure
from edgecnn.runtime.board.errors import EdgeCNNError, UsageError

T = TypeVar("T")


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
