"""Building, running and timing through NVIDIA's trtexec, where Python cannot reach TensorRT."""

import hashlib
import json
import math
import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from edgecnn.board.agent.wire import Header
from edgecnn.board.engine import EngineInfo
from edgecnn.board.engines.tensorrt import processor_name
from edgecnn.board.engines.tensorrt.misread import check_half_constants
from edgecnn.board.engines.tensorrt.options import options_for, parse_version, trtexec_line
from edgecnn.board.scales import SCALES, as_cache
from edgecnn.core import progress
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.remote.board import BUILD_S, LONG_S, SHORT_S, Board
from edgecnn.remote.engine import BoardEngine, Subject

_WARM_UP_MS, _FEWEST_CALLS = 500, 20
_ONCE = ("--warmUp=0", "--duration=0", "--iterations=1")
# TensorRT 11 turned these three defaults around.
_AS_BEFORE_11 = ("--includeDataTransfers", "--noCudaGraph", "--noSpinWait")
# Its JSON is not always valid: a value may be `nan` or `inf`, and a name is not escaped.
_OUTPUT = re.compile(r'"name" : "(.*)"\s*, "dimensions" : ".*"\s*, "values" : \[(.*)\]')


class _Failed(EdgeCNNError):
    """trtexec ran, and gave up."""


def trtexec_version(board: Board) -> str:
    """Its banner says v8201 for 8.2.1, and v100300 for 10.3.0."""
    reply = board.ask("starting trtexec", SHORT_S, op="execute", command=[board.trtexec, "-h"])
    match = re.search(r"TensorRT v(?:(\d)(\d)|(\d\d)(\d\d))(\d\d)\b", reply["output"])
    if match is None:
        raise EdgeCNNError(f"{board.trtexec} does not tell its version. Upgrade to JetPack 4.6.")
    return ".".join(str(int(part)) for part in match.groups() if part)


class TrtexecEngine(BoardEngine):
    """Each call starts trtexec anew, and so takes seconds."""

    def __init__(self, board: Board, subject: Subject) -> None:
        super().__init__(subject.bundle, None)
        self._board, manifest, version = board, self.bundle.manifest, trtexec_version(board)
        self._scratch: str = board.ask("making a folder", SHORT_S, op="scratch")["path"]
        check_half_constants(self.bundle, version)
        options = options_for(version, manifest)
        line = trtexec_line(parse_version(version), manifest.precision, options)
        hashes = [manifest.files.get(name) for name in ("model.onnx", SCALES)]
        self._engine = self._cached("engine", hashes, line, version)
        # Without --exposeDMA, one call's transfers overlap with another's work.
        self._running = ["--exposeDMA"]
        if options.dla:
            self._running.append("--useDLACore=0")
        if parse_version(version) >= (11,):
            self._running += _AS_BEFORE_11
        try:
            rows, reply = self.export("Times", *_ONCE)
        except _Failed:  # not built yet, or damaged
            self._build(subject, line, version)
            rows, reply = self.export("Times", *_ONCE)
        gpu = re.search(r"Selected Device: *(.*\S)", reply["output"])
        device = processor_name(manifest.target, gpu[1] if gpu else "GPU")
        self.info = EngineInfo("trtexec", version, device, manifest.precision, None)
        self.first_ms: float = rows[0]["latencyMs"]
        self.first = self.run(self.bundle.reference()[0])

    def latencies(self, seconds: float) -> Array:
        return self.time(math.ceil(seconds))[0]

    def time(self, seconds: int) -> tuple[Array, list[Header]]:
        """Also the sensors' readings, one for each second of the whole call."""
        lengths = f"--warmUp={_WARM_UP_MS} --duration={seconds} --iterations={_FEWEST_CALLS}"
        rows, reply = self.export("Times", *lengths.split(), more_s=3 * seconds)
        # Older releases export the warm-up too, and tell it from the rest in this way.
        timed = [row["latencyMs"] for row in rows if row["startComputeMs"] >= _WARM_UP_MS]
        return np.array(timed, float), reply["readings"]

    def export(
        self, what: str, *options: str, more_s: float = 0
    ) -> tuple[list[dict[str, Any]], Header]:
        """The table that --exportTimes or --exportProfile writes."""
        text, reply = self._exported(what, "timing", options, more_s)
        try:
            return json.loads(text), reply
        except ValueError as error:
            raise _cut_off(error) from error

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        pairs, narrow = [], parse_version(self.info.version) < (10,)  # it has no int64 before
        for number, (tensor, x) in enumerate(zip(self._inputs, stored, strict=True)):
            content = (x.astype(np.int32) if narrow and x.dtype == np.int64 else x).tobytes()
            self._board.ask("sending an input", LONG_S, content, op="put", name=f"input{number}")
            pairs.append(f"{tensor.name}:input{number}")
        options = (f"--loadInputs={','.join(pairs)}", *_ONCE)
        found = dict(_OUTPUT.findall(self._exported("Output", "running the model", options)[0]))
        try:
            return [
                np.array(found[y.name].split(","), float).astype(y.dtype).reshape(y.shape)
                for y in self.bundle.manifest.outputs
            ]
        except (KeyError, ValueError) as error:
            raise _cut_off(error) from error

    def _cached(self, kind: str, *key: object) -> str:
        name = hashlib.sha256(repr((*key, self._board.machine.board)).encode()).hexdigest()[:32]
        return str(PurePosixPath(self._board.store).with_name("engines") / f"{name}.{kind}")

    def _build(self, subject: Subject, line: str, version: str) -> None:
        board, partial = self._board, f"{self._scratch}/model.engine"
        folder, step = board.place(self.bundle, subject.keep), "building the TensorRT engine"
        words = [x for x in shlex.split(line)[1:] if not x.startswith(("--saveEngine", "--calib="))]
        words += [
            f"--saveEngine={partial}",
            f"--timingCacheFile={self._cached('timings', version)}",
        ]
        if self.bundle.manifest.has_scales:
            cache = as_cache(self.bundle.scales(), version)
            board.ask(step, SHORT_S, cache, op="put", name=SCALES)
            words.append(f"--calib={self._scratch}/{SCALES}")
        board.ask(step, SHORT_S, op="make_folder", path=str(PurePosixPath(self._engine).parent))
        with progress.stage(board.label("Building the TensorRT engine")):
            self._execute(step, BUILD_S, [*words, *_ONCE], folder)
        self.bundle.read("model.onnx")  # the cache names the engine after that file's hash
        board.ask(step, SHORT_S, op="move", source=partial, target=self._engine)

    def _exported(
        self, what: str, step: str, options: Sequence[str], more_s: float = 0
    ) -> tuple[str, Header]:
        file = f"{self._scratch}/export.json"
        words = [f"--loadEngine={self._engine}", f"--export{what}={file}", *self._running]
        reply = self._execute(step, LONG_S + more_s, [*words, *options], self._scratch)
        return self._board.ask("reading trtexec's results", LONG_S, op="read", path=file)[
            "text"
        ], reply

    def _execute(self, step: str, limit_s: float, options: Sequence[str], folder: str) -> Header:
        command = [self._board.trtexec, *options]
        reply = self._board.ask(step, limit_s, op="execute", command=command, folder=folder)
        if reply["status"]:
            lines = reply["output"].strip().splitlines()
            reasons = [line.partition("[E] ")[2] for line in lines if "[E] " in line] or lines[-1:]
            raise _Failed(
                f"trtexec failed while {step}: {' '.join(reasons[:3])}\n"
                "Export for the entry that `edgecnn doctor` names for this board."
            )
        return reply


def _cut_off(error: Exception) -> EdgeCNNError:
    return EdgeCNNError(f"trtexec's results are cut off ({error}). Check the free space there.")
