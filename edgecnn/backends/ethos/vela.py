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
from typing import Any

from edgecnn.backends.micro.cmsis import kept_by_kernels, scratch_of
from edgecnn.backends.micro.fitting import check_flash, smaller_input
from edgecnn.backends.micro.scratch import Library
from edgecnn.backends.tflite.file import NAME, read_outline
from edgecnn.board.manifest import Npu, Scratch
from edgecnn.core.arrays import Shape
from edgecnn.core.errors import EdgeCNNError, TooLarge
from edgecnn.core.progress import stage
from edgecnn.core.sizes import kibibytes
from edgecnn.devices import Device
from edgecnn.lowering.memory import aligned

COMPILED = "model_vela.tflite"
_USUAL_NPU = "ethos-u55-128"
# Systems of Vela's own vela.ini. Its default for the U65 and the U85 keeps the arena in DRAM, and
# has a cache in SRAM that needs memory of its own.
_SYSTEMS = {
    "u55": "Ethos_U55_High_End_Embedded",
    "u65": "Ethos_U65_Embedded",
    "u85": "Ethos_U85_SYS_Flash_High",
}
# For the interpreter's own records, which only a build with the NPU's driver could measure.
_BESIDE, _FOR_CPU_OPERATOR = 2048, 512


def compile_for(device: Device, library: Library, folder: Path, shape: Shape) -> dict[str, Any]:
    """Writes COMPILED beside model.tflite, and gives the manifest's keys for it.

    Vela aims at speed within the RAM, and at size if that fails.
    """
    limit = [f"--arena-cache-size={max(device.ram - _BESIDE, 1)}"] if device.ram else []
    npu, arena, scratch = _compile(device, library, folder, "--optimise=Performance", *limit)
    if device.ram and arena > device.ram:
        npu, arena, scratch = _compile(device, library, folder, "--optimise=Size")
    check_flash(flash := (folder / COMPILED).stat().st_size, device)
    if device.ram and arena > device.ram:
        raise TooLarge(
            f"By Vela's plan, the model needs an arena of {kibibytes(arena)}, and '{device.name}' "
            f"has {kibibytes(device.ram)} of RAM for it. {smaller_input(shape, device.ram / arena)}"
        )
    return {"npu": npu, "arena_bytes": arena, "flash_bytes": flash, "scratch": scratch}


def _compile(
    device: Device, library: Library, folder: Path, *options: str
) -> tuple[Npu, int, Scratch | None]:
    name, source = device.npu or _USUAL_NPU, str((folder / NAME).resolve())
    system = next((each for family, each in _SYSTEMS.items() if f"-{family}-" in name), None)
    if system is None:
        raise EdgeCNNError(
            f"'{name}' is no Ethos-U55, U65 or U85. Set the entry's `npu` to Vela's name for it, "
            f"such as {_USUAL_NPU}."
        )
    with TemporaryDirectory() as scratch, stage("Compiling with Vela"):
        command = [sys.executable, "-m", "ethosu.vela", source, f"--accelerator-config={name}"]
        command += ["--config=Arm/vela.ini", f"--system-config={system}"]
        command += ["--memory-mode=Shared_Sram", *options, "--output-dir=."]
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
    program, offsets = read_outline(folder / COMPILED)
    on_cpu = [op for op in program.operators if op.kind != "CUSTOM"]
    npu = Npu(
        name,
        metadata.version("ethos-u-vela"),
        counts["NPU"] / max(counts["NPU"] + counts["CPU"], 1),
        round(float(summary["cycles_total"])),
        tuple(sorted({op.kind for op in on_cpu})),
    )
    tensors = aligned(math.ceil(float(summary["sram_memory_used"]) * 1024))
    tensors += max((aligned(scratch_of(op, device)) for op in on_cpu), default=0)
    borrowed, tensors = library.placed(program, offsets, tensors)
    kept = _BESIDE + _FOR_CPU_OPERATOR * len(on_cpu) + kept_by_kernels(program, device)
    return npu, tensors + kept, borrowed
