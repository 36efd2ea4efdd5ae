"""Timing through NVIDIA's trtexec, for JetPack 4, whose Python and TensorRT are too old for us."""

import hashlib
import json
import math
import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from edgecnn.benchmark.results import Runtime
from edgecnn.benchmark.timers import Series, Start, Timer
from edgecnn.board.agent.wire import Header
from edgecnn.board.engine import Step
from edgecnn.board.engines.tensorrt import tensorrt_step
from edgecnn.board.engines.tensorrt.options import parse_version, trtexec_line
from edgecnn.board.machine import Conditions
from edgecnn.core import progress
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.records import from_json
from edgecnn.remote.board import BUILD_S, LONG_S, SHORT_S, Board
from edgecnn.remote.engine import Subject

_WARM_UP_MS = 500
_ROUNDS = 6  # each loads the engine anew, and a 95% interval needs no fewer
_PARTS = 20


class _Failed(EdgeCNNError):
    """trtexec ran, and gave up."""


@dataclass(frozen=True)
class _Engine:
    path: str
    runtime: Runtime
    first_ms: float


def trtexec_version(board: Board) -> str:
    """Its banner says v8201 for 8.2.1, and v100300 for 10.3.0."""
    reply = board.ask("starting trtexec", SHORT_S, op="execute", command=[board.trtexec, "-h"])
    match = re.search(r"TensorRT v(?:(\d)(\d)|(\d\d)(\d\d))(\d\d)\b", reply["output"])
    if match is None:
        raise EdgeCNNError(f"{board.trtexec} does not tell its version. Upgrade to JetPack 4.6.")
    return ".".join(str(int(part)) for part in match.groups() if part)


class TrtexecTimer(Timer):
    includes = (
        "both transfers and the GPU's work, by the GPU's clock, but no pre- or post-processing"
    )
    warnings: tuple[str, ...] = (
        "Timed through trtexec on random input, as JetPack 4 is too old for edgecnn's own code: "
        "the outputs were not checked.",
    )

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self._engines: dict[str, _Engine] = {}

    def start(self, subject: Subject) -> Start:
        engine = self._engine(subject)
        return Start(engine.runtime, first_ms=engine.first_ms)

    def time(self, subjects: Sequence[Subject], seconds: float) -> tuple[list[Series], Conditions]:
        board, engines = self.board, list(map(self._engine, subjects))
        rounds = _ROUNDS if len(engines) > 1 else 1
        duration = math.ceil(seconds / rounds)
        order = [i for n in range(rounds) for i in range(len(engines))[:: -1 if n % 2 else 1]]
        sensed = board.ask("reading the sensors", SHORT_S, op="sense")
        times: list[list[Any]] = [[] for _ in engines]
        readings, start = [], time.monotonic()
        for index in progress.track(order, board.label("Timing"), len(order)):
            options = (
                f"--warmUp={_WARM_UP_MS}",
                f"--duration={duration}",
                f"--iterations={_PARTS}",
            )
            began = time.monotonic() - start
            rows, reply = self._export(engines[index].path, "Times", options, 3 * duration)
            # Older releases export the warm-up too, and tell it from the rest in this way.
            timed = [row["latencyMs"] for row in rows if row["startComputeMs"] >= _WARM_UP_MS]
            times[index].append(np.array(timed, float))
            # Each reading is a second after the last. Only the final ones were taken under load.
            loaded = list(enumerate(reply["readings"], 1))[-duration:]
            readings += [reading | {"seconds": round(began + at, 2)} for at, reading in loaded]
        series = [
            Series(engine.runtime, own if rounds > 1 else _parts(own[0]))
            for engine, own in zip(engines, times, strict=True)
        ]
        readings = readings or [sensed["reading"] | {"seconds": 0}]
        return series, from_json(Conditions, sensed["settings"] | {"readings": readings})

    def profile(self, subject: Subject) -> list[Step]:
        with progress.stage(self.board.label("Profiling")):
            rows, _ = self._export(self._engine(subject).path, "Profile", ("--duration=1",))
        return [tensorrt_step(row["name"], row["averageMs"]) for row in rows if "name" in row]

    def _engine(self, subject: Subject) -> _Engine:
        folder = self.board.place(subject.bundle, subject.keep)
        if folder not in self._engines:
            self._engines[folder] = self._prepare(subject, folder)
        return self._engines[folder]

    def _prepare(self, subject: Subject, folder: str) -> _Engine:
        board, manifest = self.board, subject.bundle.manifest
        version = trtexec_version(board)
        line = trtexec_line(parse_version(version), manifest.precision, manifest.fp32_layers)
        key = repr((manifest.files["model.onnx"], line, version, board.machine.board))
        name = f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.engine"
        path = str(PurePosixPath(board.store).with_name("engines") / name)
        once = ("--warmUp=0", "--duration=0", "--iterations=1")
        try:
            rows, reply = self._export(path, "Times", once)
        except _Failed:  # not built yet, or damaged
            options = [word for word in shlex.split(line)[1:] if "--saveEngine" not in word]
            options.append(f"--saveEngine={(partial := self._scratch(name))}")
            with progress.stage(board.label("Building the TensorRT engine")):
                self._run("building the TensorRT engine", BUILD_S, [*options, *once], folder)
            board.ask("keeping the engine", SHORT_S, op="move", source=partial, target=path)
            rows, reply = self._export(path, "Times", once)
        gpu = re.search(r"Selected Device: *(.*\S)", reply["output"])
        runtime = Runtime("trtexec", version, gpu[1] if gpu else "GPU", manifest.precision, None)
        return _Engine(path, runtime, rows[0]["latencyMs"])

    def _export(
        self, engine: str, what: str, options: Sequence[str], more_s: float = 0
    ) -> tuple[list[dict[str, Any]], Header]:
        """Run an engine, and read the table that --exportTimes or --exportProfile writes."""
        file = self._scratch("export.json")
        # Without --exposeDMA, one call's transfers overlap with another's work.
        words = [f"--loadEngine={engine}", f"--export{what}={file}", "--exposeDMA", *options]
        reply = self._run("timing", LONG_S + more_s, words)
        text = self.board.ask("reading trtexec's times", LONG_S, op="read", path=file)
        try:
            return json.loads(text["text"]), reply
        except ValueError as error:
            raise EdgeCNNError(
                f"trtexec's results are cut off ({error}). Check the free space there."
            ) from error

    def _scratch(self, name: str) -> str:
        return f"{self.board.ask('making a folder', SHORT_S, op='scratch')['path']}/{name}"

    def _run(
        self, step: str, limit_s: float, options: Sequence[str], folder: str | None = None
    ) -> Header:
        command = [self.board.trtexec, *options]
        reply = self.board.ask(step, limit_s, op="execute", command=command, folder=folder)
        if reply["status"]:
            lines = reply["output"].strip().splitlines()
            reasons = [line.partition("[E] ")[2] for line in lines if "[E] " in line] or lines[-1:]
            raise _Failed(
                f"trtexec failed while {step}: {' '.join(reasons[:3])}\n"
                "Export for the entry that `edgecnn doctor` names for this board."
            )
        return reply


def _parts(times: Any) -> list[Any]:
    """One run as rounds, to see how it varied."""
    return np.array_split(times, min(_PARTS, len(times)))
