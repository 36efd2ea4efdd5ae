"""`edgecnn doctor`: a machine's runtimes, and the entries of devices.yaml that fit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgecnn.board.engine import engines
from edgecnn.board.engines.tensorrt.options import parse_version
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
# By chip: the entries for its GPU, newest first, and for its DLA.
_JETSONS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "tegra210": (("jetson-nano",), ()),
    "tegra186": (("jetson-tx2",), ()),
    "tegra194": (("jetson-xavier-nx", "jetson-xavier-jp4"), ("jetson-xavier-dla",)),
    "tegra234": (("jetson", "jetson-orin-jp5"), ("jetson-orin-dla",)),
    "tegra264": (("jetson-thor",), ()),
    "": (("jetson", "jetson-orin-jp5", "jetson-nano"), ()),
}
# For a board that only gives its name. The first word that it has decides.
_SOCS = {"thor": "tegra264", "orin": "tegra234", "xavier": "tegra194", "jetson-agx": "tegra194"}
_SOCS |= {"tx2": "tegra186", "quill": "tegra186", "nano": "tegra210"}
_JETPACKS: dict[str | None, str] = {
    "32": "8.2",
    "35": "8.5",
}  # TensorRT, by Linux for Tegra's release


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
        if runtime == "tensorrt" and board.needs_trtexec:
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
    if runtime == "tensorrt" and parse_version(version) < (8, 5):
        return Finding(runtime, False, package, version, advice="Upgrade to TensorRT 8.5 or later.")
    return Finding(runtime, True, package, version, tuple(found["devices"]))


def fitting(
    machine: Machine, findings: Sequence[Finding], entries: Mapping[str, Device]
) -> tuple[str, ...]:
    """By the hardware, so a board that has no runtime yet still learns which one it needs."""
    found = {finding.runtime: finding for finding in findings}
    version = found["tensorrt"].version or _JETPACKS.get(machine.l4t)
    names = _jetsons(machine, version, entries) if version or machine.l4t else []
    if machine.is_arm:
        names.append(f"rpi{machine.pi}" if f"rpi{machine.pi}" in entries else "arm")
    elif machine.arch.lower() in ("x86_64", "amd64"):
        names.append("intel" if machine.vnni else "intel-avx2")
        kinds = {device.partition(".")[0] for device in found["openvino"].devices}
        names += [f"intel-{kind.lower()}" for kind in ("GPU", "NPU") if kind in kinds]
    return (*names, "onnx")


def _jetsons(machine: Machine, version: str | None, entries: Mapping[str, Device]) -> list[str]:
    """An entry's graph suits its own TensorRT and every later one."""
    model = (machine.board or "").lower()
    named = (soc for word, soc in _SOCS.items() if word in model)
    gpus, dlas = _JETSONS.get(machine.soc or next(named, ""), _JETSONS[""])
    if "orin nano" in model:
        gpus, dlas = ("jetson-orin-nano", *gpus), ()
    have = parse_version(version or "99")
    able = (name for name in gpus if parse_version(str(entries[name].version)) <= have)
    return [next(able, gpus[-1]), *dlas]
