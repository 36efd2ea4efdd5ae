"""An engine on a board, for `run` and `eval`. Pre- and post-processing stay here."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from edgecnn import progress
from edgecnn.benchmark import boards
from edgecnn.benchmark.boards import Board, Host
from edgecnn.benchmark.install import lack
from edgecnn.benchmark.reference import unpack_outputs
from edgecnn.benchmark.results import Runtime
from edgecnn.benchmark.timers import EngineTimer, Subject
from edgecnn.benchmark.trtexec import needs_trtexec
from edgecnn.runtime.board.bundle import Bundle
from edgecnn.runtime.board.engines.base import Engine, EngineInfo
from edgecnn.runtime.board.errors import EdgeCNNError
from edgecnn.runtime.board.spec import Array

log = logging.getLogger(__name__)


class _RemoteEngine(Engine):
    def __init__(self, bundle: Bundle, board: Board, runtime: Runtime) -> None:
        super().__init__(bundle, runtime.threads)
        self._board = board
        self.info = EngineInfo(
            runtime.name, runtime.version, runtime.device, runtime.precision, runtime.threads
        )

    def _run(self, stored: Array) -> list[Array]:
        with _naming(self._board.host):
            reply = self._board.work("running the model", boards.LONG_S, stored.tobytes(), op="run")
        return unpack_outputs(self.bundle, reply[1])


@contextmanager
def remote_engine(bundle: Bundle, host: Host, threads: int | None) -> Iterator[Engine]:
    """The board has given the bundle's reference outputs, and is ours until the end."""
    runtime = bundle.manifest.target.runtime
    with ExitStack() as stack:
        board = Board(host)
        stack.callback(board.close)
        with _naming(host):
            with progress.stage("Connecting"):
                board.connect()
            if runtime == "tensorrt" and needs_trtexec(board):
                raise EdgeCNNError(
                    "JetPack 4 is too old to run a model through edgecnn. `bench` can time it "
                    "there; for its answers, leave out --host."
                )
            if missing := lack(board, runtime):
                raise EdgeCNNError(missing)
            stack.enter_context(board.turn())
            (start,) = stack.enter_context(EngineTimer(board).loaded([Subject(bundle, threads)]))
        if bundle.manifest.weights.warning:
            log.warning("%s", bundle.manifest.weights.warning)
        yield _RemoteEngine(bundle, board, start.runtime)


@contextmanager
def _naming(host: Host) -> Iterator[None]:
    try:
        yield
    except EdgeCNNError as error:
        raise EdgeCNNError(f"{host.name}: {error}") from error
