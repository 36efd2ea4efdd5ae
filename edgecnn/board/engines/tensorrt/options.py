"""How each TensorRT version is told a precision, for the Python builder and for trtexec alike."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from typing import Sequence

from ....core.errors import EdgeCNNError
from ...manifest import DLA, Manifest
from ...scales import SCALES
from ...spec import Precision

TRTEXEC = "/usr/src/tensorrt/bin/trtexec"
WORKSPACE_MIB = 1024
# In the bundle's folder, this says which bundle an engine was built from. The C runner needs it.
TIE = "sha256sum manifest.json model.engine > model.engine.sha256"


def parse_version(text: str) -> tuple[int, ...]:
    """Major and minor: `10.3.0.30` gives (10, 3)."""
    return tuple(int(part) for part in [*text.split("."), "0"][:2])


@dataclass(frozen=True)
class BuildOptions:
    """A strongly typed network takes its types from the graph. Any other needs `flags`, and is
    free to run any layer in fp16 unless that layer is `pinned` to fp32."""

    strongly_typed: bool
    flags: tuple[str, ...] = ()
    pinned: tuple[str, ...] = ()
    dla: bool = False


def build_options(
    version: tuple[int, ...], precision: Precision, fp32_layers: Sequence[str], dla: bool = False
) -> BuildOptions:
    if dla and version >= (11,):
        raise EdgeCNNError(
            f"TensorRT {version[0]} cannot build a DLA bundle: it has neither the fp16 and int8 "
            "modes nor the calibration cache that one needs. Export for the board's GPU, with "
            "the entry that `edgecnn doctor` names, or use JetPack 5 or 6."
        )
    # Opset 13 has no fp16 Q/DQ, so an int8 graph's other layers are fp32. Staying weakly typed
    # for as long as TensorRT allows lets those run in fp16.
    if version >= (11,) or (version >= (10,) and not (dla or precision.integer)):
        return BuildOptions(strongly_typed=True)
    if precision is Precision.FP32:
        return BuildOptions(strongly_typed=False)
    flags = ("INT8", "FP16") if precision.integer else ("FP16",)
    return BuildOptions(False, flags, tuple(fp32_layers), dla)


def options_for(version: str, manifest: Manifest) -> BuildOptions:
    """By the version that builds, which may be later than the one that the bundle is for."""
    dla = manifest.target.device == DLA
    return build_options(parse_version(version), manifest.precision, manifest.fp32_layers, dla)


def trtexec_line(version: tuple[int, ...], precision: Precision, options: BuildOptions) -> str:
    """The command that builds model.engine, when run in the bundle's folder."""
    words = [TRTEXEC, "--onnx=model.onnx", "--saveEngine=model.engine"]
    if version < (8, 4):
        words.append(f"--workspace={WORKSPACE_MIB}")
    else:
        words.append(f"--memPoolSize=workspace:{WORKSPACE_MIB}")
    if options.strongly_typed and version < (11,):
        words.append("--stronglyTyped")
    words += [f"--{flag.lower()}" for flag in options.flags]
    if options.dla:
        words += ["--useDLACore=0", "--allowGPUFallback"]
        if precision.integer:
            words.append(f"--calib={SCALES}")
    if precision is Precision.FP32:
        words.append("--noTF32")
    if options.pinned:
        layers = ",".join(f"{name}:fp32" for name in options.pinned)
        words += [
            "--precisionConstraints=obey",
            f"--layerPrecisions={layers}",
            f"--layerOutputTypes={layers}",
        ]
    return shlex.join(words)
