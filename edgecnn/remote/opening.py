"""One bundle on one board, in whichever way that board can run it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import engines
from edgecnn.core import progress
from edgecnn.core.errors import EdgeCNNError
from edgecnn.remote.board import Board, Host
from edgecnn.remote.engine import BoardEngine, Subject, loaded, naming
from edgecnn.remote.install import OUT_OF_REACH, lack
from edgecnn.remote.trtexec import TrtexecEngine


@contextmanager
def connected(host: Host, runtime: str) -> Iterator[Board]:
    """Fails if the board lacks the runtime."""
    if engines()[runtime].firmware:
        raise EdgeCNNError(OUT_OF_REACH)
    with closing(Board(host)) as board:
        with naming(host):
            with progress.stage("Connecting"):
                board.connect()
            if not board.needs_trtexec(runtime) and (missing := lack(board, runtime)):
                raise EdgeCNNError(missing)
        yield board


@contextmanager
def opened(board: Board, subject: Subject) -> Iterator[BoardEngine]:
    with ExitStack() as stack:
        with naming(board.host):
            if board.needs_trtexec(subject.bundle.engine.runtime):
                engine: BoardEngine = TrtexecEngine(board, subject)
            else:
                [engine] = stack.enter_context(loaded(board, [subject]))
        yield engine


@contextmanager
def remote_engine(bundle: Bundle, host: Host, threads: int | None) -> Iterator[BoardEngine]:
    """The board is ours until the end."""
    with connected(host, bundle.engine.runtime) as board, ExitStack() as stack:
        with naming(host):
            stack.enter_context(board.locked())
        yield stack.enter_context(opened(board, Subject(bundle, threads)))
