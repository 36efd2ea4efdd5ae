"""`edgecnn doctor`: a machine's runtimes, and the entries of devices.yaml that fit it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgecnn.benchmark.trtexec import trtexec_version
from edgecnn.board.engine import engines
from edgecnn.board.engines.tensorrt.options import parse_version
from edgecnn.board.machine import Machine
from edgecnn.core.errors import EdgeCNNError
from edgecnn.devices import Device
from edgecnn.remote.board import Board
from edgecnn.remote.install import how_to_install, lack
from edgecnn.remote.link import LinkLost

# Each runtime is imported in a process of its own, since a wrong build can crash it.
_IMPORT = """
import os, sys
sys.path[:] = [folder for folder in sys.path if folder]
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
import importlib, json, numpy
module = importlib.import_module(sys.argv[1])
exec(sys.argv[2])
print("\\n" + json.dumps({"version": version.split("-")[0], "devices": devices}))
"""


@dataclass(frozen=True)
class Finding:
    """`package` provides the runtime. `advice` says what is wrong or limited, if anything."""

    runtime: str
    usable: bool
    package: str | None = None
    version: str | None = None
    devices: tuple[str, ...] = ()
    advice: str | None = None


@dataclass(frozen=True)
class Checkup:
    """`targets` are the entries that fit, the best first."""

    machine: Machine
    runtimes: tuple[Finding, ...]
    targets: tuple[str, ...]


def examine(board: Board, entries: Mapping[str, Device]) -> Checkup:
    runtimes = dict.fromkeys([*(entry.runtime for entry in entries.values()), *engines()])
    findings = tuple(_find(board, runtime) for runtime in runtimes)
    return Checkup(board.machine, findings, fitting(board.machine, findings, entries))


def _find(board: Board, runtime: str) -> Finding:
    engine = engines()[runtime]
    module = next((name for name in engine.modules if name in board.modules), "")
    try:
        if runtime == "tensorrt" and board.needs_trtexec:
            limit = "On JetPack 4, only `bench` and `depthwise` work, and outputs are not checked."
            return Finding(runtime, True, "trtexec", trtexec_version(board), advice=limit)
        if missing := lack(board, runtime):
            return Finding(runtime, False, advice=missing)
        found = board.probe(f"importing {module}", _IMPORT, module, engine.probe)
    except LinkLost:
        raise
    except EdgeCNNError as error:
        return Finding(runtime, False, advice=f"{error}. {how_to_install(board, runtime)}")
    package, version = module.replace("_", "-"), found["version"]
    if runtime == "tensorrt" and parse_version(version) < (8, 5):
        return Finding(runtime, False, package, version, advice="Upgrade to TensorRT 8.5 or later.")
    return Finding(runtime, True, package, version, tuple(found["devices"]))


def fitting(
    machine: Machine, findings: Sequence[Finding], entries: Mapping[str, Device]
) -> tuple[str, ...]:
    """By the hardware, so a board that has no runtime yet still learns which one it needs."""
    found = {finding.runtime: finding for finding in findings}
    model, names = (machine.board or "").lower(), []
    if version := found["tensorrt"].version:
        # An entry's graph suits its own TensorRT and every later one.
        ranked = [
            (needed, len(name) * (name.replace("-", " ") in model), -len(name), name)
            for name, entry in entries.items()
            if entry.runtime == "tensorrt" and entry.host is None
            if (needed := parse_version(str(entry.version))) <= parse_version(version)
        ]
        names += [max(ranked)[-1]] if ranked else []
    elif machine.l4t:
        names.append("jetson")
    if machine.is_arm:
        pi = re.search(r"raspberry pi (?:compute module )?(\d)", model)
        names.append(f"rpi{pi[1]}" if pi and f"rpi{pi[1]}" in entries else "arm")
    elif machine.arch.lower() in ("x86_64", "amd64"):
        names.append("intel" if machine.vnni else "intel-avx2")
        kinds = {device.partition(".")[0] for device in found["openvino"].devices}
        names += [f"intel-{kind.lower()}" for kind in ("GPU", "NPU") if kind in kinds]
    return (*names, "onnx")
