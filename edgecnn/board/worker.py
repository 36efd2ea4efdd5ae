"""The process that loads, runs and times bundles. The agent starts it, here or on a board."""

from __future__ import annotations

import itertools
import os
import sys
import time
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, Any, Callable, Iterator

from ..core import progress
from ..core.errors import EdgeCNNError
from .agent.sensors import Sensors, peak_memory
from .agent.wire import Message, receive, send
from .bundle import Bundle, read_manifest
from .engine import Engine, open_engine
from .pipeline_timing import WholeFrame, compile_runner
from .spec import Tensor
from .timing import Call, interleave, warm_up

_SENSE_EVERY_S = 0.5


class Worker:
    """Each request names one of the `do_` methods."""

    def __init__(self, replies: IO[bytes]) -> None:
        self._replies = replies
        self._engines: list[Engine] = []
        self._calls: list[Call] = []

    def do_open(self, path: str, threads: int | None, delegate: str | None = None) -> Message:
        """Load a bundle, whose hashes were checked on the way, and run its reference input."""
        bundle = Bundle(Path(path), read_manifest(Path(path)), delegate)
        stored, _ = bundle.reference()
        start = time.perf_counter()
        engine = open_engine(bundle, threads)
        loaded = time.perf_counter()
        outputs = engine.run(stored)
        called = time.perf_counter()
        self._engines.append(engine)
        reply = {
            "index": len(self._engines) - 1,
            "load_ms": (loaded - start) * 1e3,
            "first_ms": (called - loaded) * 1e3,
            "peak_memory_bytes": peak_memory(),
            "info": asdict(engine.observed()),
        }
        return reply, [output.tobytes() for output in outputs]

    def do_run(self, *contents: bytes, index: int) -> Message:
        engine = self._engines[index]
        stored = tuple(map(Tensor.from_bytes, engine.bundle.manifest.inputs, contents))
        return {}, [output.tobytes() for output in engine.run(stored)]

    def do_compile(self, library: str) -> Message:
        compile_runner(Path(library))
        return {}, []

    def do_time(self, seconds: float, frames: dict[str, Any] | None = None) -> Message:
        """Time all open engines, alone or with `frames`. Each block of bytes holds one engine's
        times, in seconds."""
        wholes = [WholeFrame(engine, **frames) for engine in self._engines] if frames else []
        alone = (partial(engine.run, engine.bundle.reference()[0]) for engine in self._engines)
        self._calls = [*wholes] if frames else [*alone]
        calls = self._calls
        sensors = Sensors()
        settings = sensors.settings()
        warm_ups = [warm_up(call) for call in calls]
        start = time.perf_counter()
        readings = [dict(sensors.read(), seconds=0.0)]

        def after_round(done: float) -> None:
            elapsed = time.perf_counter() - start
            if done == 1 or elapsed - readings[-1]["seconds"] >= _SENSE_EVERY_S:
                readings.append(dict(sensors.read(), seconds=round(elapsed, 2)))
                send(self._replies, {"progress": done})

        times = interleave(calls, warm_ups, seconds, after_round)
        reply = {
            "conditions": dict(settings, readings=readings),
            "warm_ups": [asdict(warm) for warm in warm_ups],
            "parts": [whole.medians_ms() for whole in wholes],
            "counts": [[len(block) for block in rounds] for rounds in times],
        }
        return reply, [b"".join(block.tobytes() for block in rounds) for rounds in times]

    def do_repeat(self, index: int, seconds: float) -> Message:
        """Go on with one of the calls that were timed, while the agent measures the power."""
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            self._calls[index]()
            calls += 1
        return {"ms": elapsed / calls * 1e3}, []

    @contextmanager
    def display(self, description: str, total: int | None) -> Iterator[Callable[[], None]]:
        """Passes a build's progress on to the workstation."""
        steps = itertools.count(1)
        yield lambda: send(self._replies, {"progress": next(steps) / (total or 1)})

    def do_profile(self, calls: int) -> Message:
        (engine,) = self._engines
        steps = engine.profile(engine.bundle.reference()[0], calls)
        return {"steps": None if steps is None else [asdict(step) for step in steps]}, []


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the runtimes print from C
    worker = Worker(replies)
    progress.display.set(worker.display)
    while True:
        try:
            request, blobs = receive(sys.stdin.buffer)
        except EOFError:
            return
        reply: tuple[dict[str, Any], list[bytes]]
        try:
            reply = getattr(worker, "do_" + request.pop("op"))(*blobs, **request)
        except EdgeCNNError as error:
            reply = {"error": str(error)}, []
        except OSError as error:
            reply = {"error": str(error), "errno": error.errno}, []
        send(replies, *reply)
