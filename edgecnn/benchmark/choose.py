"""Which way a machine can time a target, if any."""

from edgecnn.benchmark.frames import Camera
from edgecnn.benchmark.timers import Timer
from edgecnn.benchmark.trtexec import TrtexecTimer
from edgecnn.board.engine import engines
from edgecnn.board.manifest import Target
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.remote.board import Board
from edgecnn.remote.install import lack


class NoRuntime(EdgeCNNError):
    """The machine lacks the runtime that a bundle is for."""


class Timers:
    def __init__(self, board: Board, camera: Camera | None = None) -> None:
        self._board, self._camera = board, camera
        self._usual, self._trtexec = Timer(board, camera), TrtexecTimer(board)

    def choose(self, target: Target) -> Timer:
        if self._board.needs_trtexec(target.runtime):
            if self._camera:
                raise EdgeCNNError(
                    "This board has only trtexec, which times a model alone. Leave out "
                    f"{option('frames')}."
                )
            return self._trtexec
        if missing := lack(self._board, target.runtime):
            if engines()[target.runtime].builds:
                missing += " ONNX Runtime can stand in for its results, but never for its speed."
            raise NoRuntime(missing)
        return self._usual
