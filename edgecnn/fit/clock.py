"""Timing a search's candidates on its board, for whole frames.

No timing is kept for a later search: it depends on the load, the heat and the clocks of its moment.
"""

import logging
from contextlib import nullcontext
from dataclasses import replace

from edgecnn.benchmark.bench import BenchOptions, visit
from edgecnn.benchmark.frames import runner_on
from edgecnn.benchmark.results import Timing
from edgecnn.board.bundle import Bundle
from edgecnn.core.errors import EdgeCNNError
from edgecnn.fit.lock import machine_lock
from edgecnn.fit.request import Request
from edgecnn.remote.board import Board

log = logging.getLogger(__name__)

_GLANCE_S = 0.3
_STEADY_C, _MOST_RUNS = 1.0, 40


class Clock:
    def __init__(self, board: Board, request: Request) -> None:
        self._board, cores = board, board.machine.cores
        doubling = sorted({cores, *(2**n for n in range(cores.bit_length()))})
        self._options = BenchOptions(request.threads or doubling, request.seconds, keep=False)
        if board.needs_trtexec(request.device.runtime):
            log.warning("The board has only trtexec, so the budget is for the model alone.")
            return
        runner_on(board)  # now, so that a board with no compiler costs no export
        self._options = replace(self._options, camera=request.camera)

    def glance(self, bundle: Bundle) -> Timing:
        """Briefly, at the best number of threads."""
        options = replace(
            self._options, seconds=min(_GLANCE_S, self._options.seconds), energy=False
        )
        return min(self._time(bundle, options), key=lambda each: each.p50_ms)

    def warm(self, bundle: Bundle, budget_ms: float) -> Timing:
        """At the number of threads with the best p90, again and again while the board heats up."""
        timing = min(self._time(bundle, self._options), key=lambda each: each.p90_ms)
        options = replace(self._options, threads=[timing.runtime.threads])
        for _ in range(_MOST_RUNS):
            before = _temperature(timing)
            if before is None or timing.p50_ms > budget_ms:  # which heat will not mend
                break
            [timing] = self._time(bundle, replace(options, seconds=2 * options.seconds))
            if (_temperature(timing) or before) - before < _STEADY_C:
                break
        return timing

    def _time(self, bundle: Bundle, options: BenchOptions) -> list[Timing]:
        with nullcontext() if self._board.host.name else machine_lock(exclusive=True):
            timings, failures = visit(self._board, [bundle], options)
        if failures:
            raise EdgeCNNError(failures[0].error)
        return [replace(timing, comparison=None) for timing in timings]


def _temperature(timing: Timing) -> float | None:
    known = (r.temperature_c for r in timing.conditions.readings if r.temperature_c is not None)
    return max(known, default=None)
