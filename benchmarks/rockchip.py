"""Our int8 beside that of Rockchip's own quantiser, in its simulator of the RK3588.

    python benchmarks/rockchip.py [MODEL|HEAD...] [--algorithms normal mmse]

It needs the toolkit, as an export does. docs/results.md has the measure.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import numpy as np
import peers
import published

from edgecnn.backends.rknn import RknnBackend
from edgecnn.backends.rknn.log import Log
from edgecnn.board.engine import Engine
from edgecnn.board.engines.rknn.toolkit import toolkit_python
from edgecnn.core.arrays import Array
from edgecnn.data.datasets import read_calibration, read_labelled
from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess
from edgecnn.verification.sqnr import compare

CLASSIFIERS = (
    "mobilenetv2",
    "timm:mobilenetv3_small_100.lamb_in1k",
    "timm:efficientnet_b0.ra_in1k",
)
IMAGES = {"normal": 200, "mmse": 20}  # Rockchip's guide advises 20 to 50 for mmse, which is slow


def saved(images: Sequence[Array], folder: Path) -> Path:
    folder.mkdir()
    for index, image in enumerate(images):
        np.save(folder / f"{index}.npy", image)
    return folder


def ours(model: str | Path, folder: Path) -> Engine:
    """The simulator in which the export was verified."""
    engines, usual = [], RknnBackend.open

    def kept(*arguments: object) -> Engine:
        engines.append(usual(*arguments))
        return engines[-1]

    with mock.patch.object(RknnBackend, "open", kept):
        export_model(model, "rk3588", folder, calib=peers.data("photos/calibration"))
    return engines[-1]


def row(name: str, algorithms: Sequence[str], folder: Path) -> str:
    detector = published.DETECTORS.get(name)
    model = published.file(detector) if detector else name
    exact = export_model(model, "onnx", folder / "float")
    spec = exact.manifest.preprocessing
    tests = read_labelled(peers.data("voc2012-100" if detector else "photos/test"))
    tests = [preprocess(sample.pixels(), spec) for sample in tests[:: 2 if detector else 8]]
    expected = list(map(np.stack, zip(*map(load(exact).infer, tests), strict=True)))

    def cells(outputs: Sequence[Array], on_cpu: int) -> str:
        parts = [part.judged_db for [part] in compare(exact.manifest, expected, list(outputs))]
        return f"{np.mean(parts):.1f} dB, {on_cpu}"

    engine = ours(model, folder / "ours")
    outputs = list(map(np.stack, zip(*map(engine.infer, tests), strict=True)))
    found = [name, cells(outputs, len(engine.bundle.manifest.fallbacks))]
    samples, given = read_calibration(peers.data("photos/calibration")), saved(tests, folder / "x")
    for algorithm in algorithms:
        images = [preprocess(sample.pixels(), spec) for sample in samples[: IMAGES[algorithm]]]
        script, result = Path(peers.__file__).with_name("with_rknn.py"), folder / "y.npz"
        files = [saved(images, folder / algorithm), given, result, exact.model_files[0]]
        done = subprocess.run(
            [toolkit_python(), "-I", script, *files, algorithm], cwd=folder, capture_output=True
        )
        said = Log(done.stdout + b"\n" + done.stderr)
        if done.returncode:
            found.append(f"fails: {said.error}")
        else:
            found.append(cells(list(np.load(result).values()), len(said.fallbacks({}))))
    return f"| {' | '.join(found)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*CLASSIFIERS, *published.DETECTORS])
    parser.add_argument("--algorithms", nargs="*", default=list(IMAGES), choices=IMAGES)
    options = parser.parse_args()
    print("| model | edgecnn |", " | ".join(f"`{x}`" for x in options.algorithms), "|")
    for name in options.models:
        with TemporaryDirectory() as folder:
            print(row(name, options.algorithms, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
