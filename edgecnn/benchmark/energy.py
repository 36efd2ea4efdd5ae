"""Power and energy, measured apart from the timing, which reading a sensor would disturb."""

import time
from collections.abc import Callable
from dataclasses import replace

from edgecnn.benchmark.results import Energy
from edgecnn.board.machine import Conditions
from edgecnn.core import progress
from edgecnn.remote.board import SHORT_S, Board

_SETTLE_S, _IDLE_S = 0.5, 1.0
_STEP = "measuring the power"


class Meter:
    """Reads the idle power when it is made, so nothing of ours may be running then."""

    def __init__(self, board: Board) -> None:
        self._board, self._idle = board, None
        self._sensor: str | None = board.ask(_STEP, SHORT_S, op="start_meter")["sensor"]
        if self._sensor:
            with progress.stage(board.label("Measuring the idle power")):
                time.sleep(_SETTLE_S + _IDLE_S)
            self._idle = self._stop(_IDLE_S, 0)

    def energy(
        self, load: Callable[[], float], earliest: float, latest: float = 0
    ) -> Energy | None:
        """`load` gives its milliseconds per call. The power is the mean between those many seconds
        before it returns."""
        if self._idle is None:
            return None
        self._board.ask(_STEP, SHORT_S, op="start_meter")
        with progress.stage(self._board.label("Measuring the power")):
            ms = load()
        if (watts := self._stop(earliest, latest)) is None:
            return None
        return Energy(watts, self._idle, watts * ms, (watts - self._idle) * ms)

    def noted(self, conditions: Conditions) -> Conditions:
        return replace(conditions, idle_watts=self._idle, power_sensor=self._sensor)

    def _stop(self, earliest: float, latest: float) -> float | None:
        reply = self._board.ask(_STEP, SHORT_S, op="stop_meter", earliest=earliest, latest=latest)
        watts: float | None = reply["watts"]
        return watts
