"""The arena that TFLite Micro needs for our file, and for litert-torch's of the same model.

    python benchmarks/arenas.py

"in half" is our export for a board with half of what the peer's file needs. An arena does not
depend on the weights' values, so they are random.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import flatbuffers
import numpy as np
import peers
from ai_edge_litert import schema_py_generated as schema

from edgecnn.backends.micro import arena
from edgecnn.core.errors import TooLarge
from edgecnn.data.datasets import read_calibration
from edgecnn.export import export_model

MODELS = ["lenet5", "timm:mobilenetv3_small_100", "mobilenetv2", "timm:efficientnet_b0"]


def with_weights_inside(file: Path) -> bytes:
    content, builder = file.read_bytes(), flatbuffers.Builder()
    model = schema.ModelT.InitFromPackedBuf(content)
    for buffer in (buffer for buffer in model.buffers if buffer.offset):
        buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
        buffer.offset = buffer.size = 0
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def row(model: str, folder: Path) -> str:
    shape = None if model == "lenet5" else (1, 3, 96, 96)
    given = {"weights": "random", "effort": "fast", "min_agreement": 0, "input_shape": shape}
    ours = export_model(model, "cortex-m4", folder / "whole", **given).manifest
    samples = read_calibration(peers.data("photos/calibration"))[:2]
    file, _ = peers.Subject(model, "random", ours.preprocessing, samples, folder).export("litert")
    # It stores its weights behind the model, where TFLite Micro would take them for activations.
    file.write_bytes(with_weights_inside(file))
    done = subprocess.run([sys.executable, arena.__file__, file, "0"], capture_output=True)
    if done.returncode:
        return f"| {model} | does not load | {ours.arena_bytes / 1024:.0f} KiB | |"

    def cell(size: int) -> str:
        return f"{size / 1024:.0f} KiB, {size / theirs:.2f}×"

    theirs, devices = int(done.stdout), folder / "devices.yaml"
    devices.write_text(json.dumps({"devices": {"half": {"base": "cortex-m4", "ram": theirs // 2}}}))
    try:
        half = export_model(model, "half", folder / "half", devices=devices, **given).manifest
        more = f", for {half.tiling.extra_macs:.1%} more MACs" if half.tiling else ""
        tiled = cell(half.arena_bytes) + more
    except TooLarge as error:
        print(error, file=sys.stderr)
        tiled = "does not fit"
    return f"| {model} | {theirs / 1024:.0f} KiB | {cell(ours.arena_bytes)} | {tiled} |"


if __name__ == "__main__":
    print("| model | litert-torch | edgecnn | in half |\n|---|--:|--:|--:|")
    for name in sys.argv[1:] or MODELS:
        with TemporaryDirectory() as scratch:
            print(row(name, Path(scratch)), flush=True)
