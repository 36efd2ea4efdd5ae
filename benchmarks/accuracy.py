"""How close int8 stays to float: ours on each target, and the peers', on the same images.

    python benchmarks/accuracy.py [MODEL...] [--run fast default best none peers] [--target T...]

`none` is the default effort with no calibration images. The model `digits` is trained on the spot.
docs/results.md has the measure.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import digits
import numpy as np
import peers
from fidelity import snr_db

from edgecnn import EdgeCNNError
from edgecnn.core.arrays import Array
from edgecnn.data.datasets import read_calibration
from edgecnn.evaluation import prepare_evaluation
from edgecnn.export import export_model
from edgecnn.export.source import open_source
from edgecnn.runtime import load

Infer = Callable[[Array], list[Array]]
MODELS = (
    "timm:mobilenetv2_100.ra_in1k",
    "timm:efficientnet_b0.ra_in1k",
    "timm:mobilenetv3_small_100.lamb_in1k",
    "resnet18",
)


def compare(model: str, runs: list[str], targets: list[str], folder: Path) -> Iterator[str]:
    calib, test = peers.data("photos/calibration"), peers.data("photos/test")
    weights, options = None, {}
    if model == "digits":
        calib = test = peers.data("mnist")
        model, weights = digits.MODEL, digits.train(calib, folder / "digits.safetensors")
        options = {"input_shape": (1, 1, 28, 28), "weights": weights}
    manifest = export_model(model, "onnx", folder / "float", **options).manifest
    spec = manifest.preprocessing
    evaluation = prepare_evaluation(test, manifest.head, manifest.labels, spec)

    def answers(infer: Infer) -> tuple[Array, float]:
        seen: list[list[Array]] = []
        score = evaluation.score(lambda image: seen.append(infer(image)) or seen[-1])
        return np.concatenate([outputs[0] for outputs in seen]), score.value

    expected, top1 = answers(open_source(model, weights, {"": spec.shape}).run)
    yield f"| float | | | {top1:.2%} | |"

    def row(title: str, infer: Infer, seconds: float) -> str:
        logits, top1 = answers(infer)
        agreement = np.mean(logits.argmax(1) == expected.argmax(1))
        decibels = snr_db(expected, logits, manifest.head)
        return f"| {title} | {decibels:.1f} | {agreement:.1%} | {top1:.2%} | {seconds:.0f} |"

    for run in (run for run in runs if run != "peers"):
        given = {} if run == "none" else {"calib": calib, "effort": run}
        for target in targets:
            start = time.perf_counter()
            try:
                bundle = export_model(
                    model, target, folder / "ours", precision="int8", **given, **options
                )
            except EdgeCNNError as error:
                yield f"| {target}, {run} | refused: {str(error).splitlines()[0]} | | | |"
                continue
            yield row(f"{target}, {run}", load(bundle, 1).infer, time.perf_counter() - start)
    if "peers" in runs:
        subject = peers.Subject(model, weights, spec, read_calibration(calib), folder / "peers")
        for peer, title in peers.TITLES.items():
            if peers.python(peer):
                file, cost = subject.export(peer)
                yield row(title, peers.runner(file).infer, cost.seconds)
            else:
                yield f"| {title} | not installed: run `make peers` | | | |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--run", nargs="+", default=["fast", "default", "best", "none", "peers"])
    parser.add_argument("--target", nargs="+", default=["arm", "intel", "jetson"])
    options = parser.parse_args()
    for model in options.models:
        print(f"\n| {model} | dB | top-1 agreement | top-1 | export, s |\n|---|--:|--:|--:|--:|")
        with TemporaryDirectory() as folder:
            for line in compare(model, options.run, options.target, Path(folder)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
