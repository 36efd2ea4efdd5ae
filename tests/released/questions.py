"""What the bundles of commit 060f156 were asked. Never change what they are given."""

import hashlib
import json
import math
import shlex
import shutil
import subprocess

import needs
import numpy as np
from cli_runner import spawn
from released.recorded import STORED

from edgecnn.runtime import load

FOLDER = STORED / "060f156"
BUNDLES = {folder.name: folder for folder in sorted((FOLDER / "bundles").iterdir())}
SIDE = 32


def manifest_of(bundle):
    return json.loads((bundle / "manifest.json").read_bytes())


def _picture(manifest):
    """A red cell and a fainter blue one. None for a model that takes arrays."""
    if not manifest["preprocessing"]:
        return None
    scene = np.zeros((SIDE, SIDE, 3), np.uint8)
    scene[8:16, 16:24, 0], scene[24:28, :8, 2], scene[28:, :8, 2] = 255, 255, 225
    deep = manifest["preprocessing"]["depth"] == 16
    return np.uint16(7400 + scene @ [5, 0, 3]) if deep else scene


def _arrays(manifest):
    waves = {}
    for tensor in (manifest["input"], *manifest["more_inputs"]):
        steps = np.arange(1, math.prod(tensor["shape"]) + 1).reshape(tensor["shape"])
        waves[tensor["name"]] = np.float32(np.sin(steps**2 / 3000 + steps / 3) ** 2)
    return waves


def _described(answer):
    if isinstance(answer, np.ndarray):
        return answer.ravel().tolist()
    found = dict(vars(answer))
    if "mask" in found:
        y, x = np.nonzero(found["mask"])
        found["mask"] = [len(x) / SIDE**2, x.mean() / SIDE, y.mean() / SIDE]
    return json.loads(json.dumps(found))


def in_python(bundle):
    model, manifest = load(bundle, threads=1), manifest_of(bundle)
    outputs, picture = model.infer(_arrays(manifest)), _picture(manifest)
    return {
        "predict": None if picture is None else list(map(_described, model.predict(picture))),
        "shapes": [f"{y.dtype} {y.shape}" for y in outputs],
        "infer": list(map(_described, outputs)),
    }


def c_flags():
    """That commit's headers, and today's libraries."""
    return ["-std=c99", "-I", FOLDER / "c", *shlex.split(spawn("sdk", "--libs").out)]


def compiled(source, flags, program):
    subprocess.run([needs.program("cc"), source, *flags, "-o", program], check=True)
    return program


def on_a_cpu(bundle, folder):
    """A copy whose manifest names a CPU in place of any GPU or NPU, as C has no stand-ins."""
    manifest = manifest_of(copy := shutil.copytree(bundle, folder / bundle.name))
    manifest["target"]["device"] = None
    if manifest["target"]["runtime"] == "tensorrt":
        manifest["target"]["runtime"] = "onnxruntime"
    (copy / "manifest.json").write_text(json.dumps(manifest))
    return copy


def in_c(runner, bundle):
    picture = _picture(manifest := manifest_of(bundle))
    given = b"".join(map(bytes, _arrays(manifest).values())) if picture is None else bytes(picture)
    return json.loads(subprocess.check_output([runner, bundle], input=given))


def with_header(bundle, flags, program):
    """A hash of what its model.h makes of its reference outputs, which is the same on every CPU.
    None if that header describes no head."""
    header = (bundle / "model.h").read_text().splitlines()
    stated = {line.split()[1] for line in header if line.endswith(" 1")}
    if any(name.startswith("MODEL_HAS_") for name in stated):
        source = FOLDER / "c/header.c"
    elif any(name.startswith("MODEL_IS_") for name in stated):
        source = STORED / "c/bundle.c"
    else:
        return None
    command = [compiled(source, ["-I", bundle, *flags], program)]
    printed = subprocess.check_output(command + sorted(bundle.glob("reference_out*")), cwd=bundle)
    return f"{len(printed.splitlines())} lines, {hashlib.sha256(printed).hexdigest()[:16]}"
