"""Running Arm's compiler, and reading what it says of its result."""

import csv
import math
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from edgecnn.backends.micro.fitting import check_flash, smaller_input
from edgecnn.backends.tflite.file import operator_names
from edgecnn.board.manifest import Npu
from edgecnn.core.arrays import Shape
from edgecnn.core.errors import EdgeCNNError, TooLarge
from edgecnn.core.progress import stage
from edgecnn.core.sizes import kibibytes
from edgecnn.devices import Device

COMPILED = "model_vela.tflite"
_USUAL_NPU = "ethos-u55-128"
# For the interpreter's own records, which only a build with the NPU's driver could measure.
_BESIDE, _FOR_CPU_OPERATOR = 2048, 512


def compile_for(device: Device, folder: Path, shape: Shape) -> tuple[Npu, int, int]:
    """Writes COMPILED beside model.tflite. Also gives the arena and the flash that it needs.

    Vela aims at speed within the RAM, and at size if that fails.
    """
    limit = [f"--arena-cache-size={max(device.ram - _BESIDE, 1)}"] if device.ram else []
    npu, arena = _compile(device, folder, "--optimise=Performance", *limit)
    if device.ram and arena > device.ram:
        npu, arena = _compile(device, folder, "--optimise=Size")
    check_flash(flash := (folder / COMPILED).stat().st_size, device)
    if device.ram and arena > device.ram:
        raise TooLarge(
            f"By Vela's plan, the model needs an arena of {kibibytes(arena)}, and '{device.name}' "
            f"has {kibibytes(device.ram)} of RAM for it. {smaller_input(shape, device.ram / arena)}"
        )
    return npu, arena, flash


def _compile(device: Device, folder: Path, *options: str) -> tuple[Npu, int]:
    name, source = device.npu or _USUAL_NPU, str((folder / "model.tflite").resolve())
    with TemporaryDirectory() as scratch, stage("Compiling with Vela"):
        command = [sys.executable, "-m", "ethosu.vela", source, f"--accelerator-config={name}"]
        command += [*options, "--output-dir=."]
        done = subprocess.run(
            command, cwd=scratch, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            said = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
            raise EdgeCNNError(f"Vela failed: {said} Check the entry's `npu`, or upgrade Vela.")
        [table] = Path(scratch).glob("*.csv")
        [summary] = csv.DictReader(table.read_text("utf-8").splitlines())
        shutil.copyfile(Path(scratch, COMPILED), folder / COMPILED)
    counts = {where: int(n) for where, n in re.findall(r"(CPU|NPU) operators = (\d+)", done.stdout)}
    npu = Npu(
        name,
        metadata.version("ethos-u-vela"),
        counts["NPU"] / max(counts["NPU"] + counts["CPU"], 1),
        round(float(summary["cycles_total"])),
        tuple(kind for kind in operator_names(folder / COMPILED) if kind != "CUSTOM"),
    )
    tensors = math.ceil(float(summary["sram_memory_used"]) * 1024)
    return npu, tensors + _BESIDE + _FOR_CPU_OPERATOR * counts["CPU"]
