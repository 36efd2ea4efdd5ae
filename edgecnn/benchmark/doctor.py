"""`edgecnn doctor`: a machine's runtimes, and the entries of devices.yaml that fit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgecnn.board.engine import Installed, engines
from edgecnn.board.machine import Machine
from edgecnn.core.errors import EdgeCNNError
from edgecnn.devices import Device
from edgecnn.remote.board import Board
from edgecnn.remote.install import how_to_install, lack
from edgecnn.remote.link import LinkLost
from edgecnn.remote.trtexec import trtexec_version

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
    findings = tuple(
        _find(board, runtime) for runtime in runtimes if not engines()[runtime].firmware
    )
    return Checkup(board.machine, findings, fitting(board.machine, findings, entries))


def _find(board: Board, runtime: str) -> Finding:
    engine = engines()[runtime]
    module = next((name for name in engine.modules if name in board.modules), "")
    try:
        if board.needs_trtexec(runtime):
            limit = "Its Python cannot use TensorRT, so each image takes seconds through trtexec."
            return Finding(runtime, True, "trtexec", trtexec_version(board), advice=limit)
        if missing := lack(board, runtime):
            return Finding(runtime, False, advice=missing)
        found = board.probe(f"importing {module}", _IMPORT, module, engine.probe)
    except LinkLost:
        raise
    except EdgeCNNError as error:
        repair = engine.how_to_repair(str(error)) or how_to_install(board, runtime)
        return Finding(runtime, False, advice=f"It is installed, but {error}. {repair}")
    package, version = module.replace("_", "-"), found["version"]
    if upgrade := engine.too_old(version):
        return Finding(runtime, False, package, version, advice=upgrade)
    return Finding(runtime, True, package, version, tuple(found["devices"]))


def fitting(
    machine: Machine, findings: Sequence[Finding], entries: Mapping[str, Device]
) -> tuple[str, ...]:
    """By the hardware, so a board that has no runtime yet still learns which one it needs."""
    known = {name: entry.target for name, entry in entries.items()}
    said = {each.runtime: (each.version, each.devices) for each in findings}
    names = []
    for runtime in dict.fromkeys(entry.runtime for entry in entries.values()):
        found = Installed(*said.get(runtime, (None, ())), known)
        names += engines()[runtime].entries_for(machine, found)
    return tuple(sorted(names, key=lambda name: name != machine.soc))  # its own NPU first
