"""Which way a machine can time a target, if any."""

from edgecnn.benchmark.timers import EngineTimer, Timer
from edgecnn.benchmark.trtexec import TrtexecTimer
from edgecnn.board.manifest import Target
from edgecnn.core.errors import EdgeCNNError
from edgecnn.remote.board import Board
from edgecnn.remote.install import lack


class NoRuntime(EdgeCNNError):
    """The machine lacks the runtime that a bundle is for."""


class Timers:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._engines = EngineTimer(board)
        self._trtexec = TrtexecTimer(board)

    def choose(self, target: Target) -> Timer:
        if target.runtime == "tensorrt" and self._board.needs_trtexec:
            return self._trtexec
        missing = lack(self._board, target.runtime)
        if missing is None:
            return self._engines
        if target.runtime == "tensorrt":
            missing += " ONNX Runtime can stand in for its results, but never for its speed."
        raise NoRuntime(missing)
