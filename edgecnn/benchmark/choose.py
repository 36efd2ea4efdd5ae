"""Which way a machine can time a target, if any."""

from edgecnn.benchmark.boards import Board
from edgecnn.benchmark.install import lack
from edgecnn.benchmark.timers import EngineTimer, Timer
from edgecnn.benchmark.trtexec import TrtexecTimer, needs_trtexec
from edgecnn.runtime.board.errors import EdgeCNNError
from edgecnn.runtime.board.manifest import Target


class NoRuntime(EdgeCNNError):
    """The machine lacks the runtime that a bundle is for."""


class Timers:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._engines = EngineTimer(board)
        self._trtexec = TrtexecTimer(board)

    def choose(self, target: Target) -> Timer:
        if target.runtime == "tensorrt" and needs_trtexec(self._board):
            return self._trtexec
        missing = lack(self._board, target.runtime)
        if missing is None:
            return self._engines
        if target.runtime == "tensorrt":
            missing += " ONNX Runtime can stand in for its results, but never for its speed."
        raise NoRuntime(missing)
