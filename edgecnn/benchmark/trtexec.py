"""Timing through NVIDIA's trtexec, where Python cannot reach TensorRT, as on JetPack 4."""

import math
import time
from collections.abc import Sequence

import numpy as np

from edgecnn.benchmark.energy import Meter
from edgecnn.benchmark.results import Energy
from edgecnn.benchmark.timers import Series, Start, Timer, reference_db, runtime_of
from edgecnn.board.engine import Step
from edgecnn.board.engines.tensorrt import tensorrt_step
from edgecnn.board.machine import Conditions
from edgecnn.core import progress
from edgecnn.core.arrays import Array
from edgecnn.core.records import from_json
from edgecnn.remote.board import SHORT_S, Board
from edgecnn.remote.engine import Subject
from edgecnn.remote.trtexec import TrtexecEngine

_ROUNDS = 6  # each loads the engine anew, and a 95% interval needs no fewer
_PARTS = 20
_FOR_POWER_S, _TO_EXIT_S = 3, 1.0


class TrtexecTimer(Timer):
    includes = (
        "both transfers and the GPU's work, by the GPU's clock, but no pre- or post-processing"
    )

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._engines: dict[str, TrtexecEngine] = {}

    def start(self, subject: Subject) -> Start:
        engine = self._engine(subject)
        snr_db = reference_db(engine)
        return Start(runtime_of(engine), first_ms=engine.first_ms, reference_snr_db=snr_db)

    def time(
        self, subjects: Sequence[Subject], seconds: float, energy: bool = True
    ) -> tuple[list[Series], Conditions]:
        board, engines = self.board, list(map(self._engine, subjects))
        for engine in engines:
            reference_db(engine)
        rounds, meter = _ROUNDS if len(engines) > 1 else 1, self.meter
        duration = math.ceil(seconds / rounds)
        order = [i for n in range(rounds) for i in range(len(engines))[:: -1 if n % 2 else 1]]
        sensed = board.ask("reading the sensors", SHORT_S, op="sense")
        times: list[list[Array]] = [[] for _ in engines]
        readings, start = [], time.monotonic()
        for index in progress.track(order, board.label("Timing"), len(order)):
            began = time.monotonic() - start
            timed, seen = engines[index].time(duration)
            times[index].append(timed)
            # Each reading is a second after the last. Only the final ones were taken under load.
            loaded = list(enumerate(seen, 1))[-duration:]
            readings += [reading | {"seconds": round(began + at, 2)} for at, reading in loaded]
        series = [
            Series(
                runtime_of(engine),
                own if rounds > 1 else _parts(own[0]),
                energy=_energy(meter, engine) if energy else None,
            )
            for engine, own in zip(engines, times, strict=True)
        ]
        readings = readings or [sensed["reading"] | {"seconds": 0}]
        return series, meter.noted(
            from_json(Conditions, sensed["settings"] | {"readings": readings})
        )

    def profile(self, subject: Subject) -> list[Step]:
        with progress.stage(self.board.label("Profiling")):
            rows, _ = self._engine(subject).export("Profile", "--duration=1")
        return [tensorrt_step(row["name"], row["averageMs"]) for row in rows if "name" in row]

    def _engine(self, subject: Subject) -> TrtexecEngine:
        if (key := str(subject.bundle.path)) not in self._engines:
            self._engines[key] = TrtexecEngine(self.board, subject)
        return self._engines[key]


def _energy(meter: Meter, engine: TrtexecEngine) -> Energy | None:
    """The load ends a little before trtexec does."""
    return meter.energy(
        lambda: float(engine.time(_FOR_POWER_S)[0].mean()), _FOR_POWER_S, _TO_EXIT_S
    )


def _parts(times: Array) -> list[Array]:
    """One run as rounds, to see how it varied."""
    return np.array_split(times, min(_PARTS, len(times)))
