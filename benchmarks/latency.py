"""The latency of our int8 files over that of the peers', in interleaved rounds.

    python benchmarks/latency.py [MODEL...]

The weights are random, which changes no timing.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import peers

from edgecnn.calibration.generated import generated_image
from edgecnn.evaluation.datasets import Sample
from edgecnn.export import export_model
from edgecnn.runtime.board.timing import interleave, warm_up

PEERS = {"arm": "litert", "intel": "nncf"}


def ratio(ours: Path, theirs: Path, threads: int) -> str:
    calls = [peers.runner(file, threads).invoke for file in (ours, theirs)]
    rounds = interleave(calls, [warm_up(call, most_s=1) for call in calls], 3)
    first, second = (np.array([np.median(block) for block in each]) * 1e3 for each in rounds)
    return f"{np.median(first):.2f} | {np.median(second):.2f} | {np.median(first / second):.2f}"


def main(models: list[str], folder: Path) -> None:
    pairs = []
    samples = [Sample("", partial(generated_image, seed, 256, 256)) for seed in range(8)]
    for model in models:
        for target, peer in PEERS.items():
            if not peers.python(peer):
                print(f"{peers.TITLES[peer]} is not installed: run `make peers`.")
                continue
            own = folder / f"{model}-{target}"
            bundle = export_model(model, target, own, weights="random", effort="fast")
            spec = bundle.manifest.preprocessing
            subject = peers.Subject(model, "random", spec, samples, folder / f"{model}-{peer}")
            title = f"{model} | {target}, against {peers.TITLES[peer]}"
            pairs.append((title, bundle.model_files[0], subject.export(peer)[0]))
    print("| model | target | threads | ours, ms | the peer's, ms | ratio |")
    print("|---|---|--:|--:|--:|--:|")
    for title, ours, theirs in pairs:
        for threads in (1, 2):
            print(f"| {title} | {threads} | {ratio(ours, theirs, threads)} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1:] or ["resnet18", "mobilenetv2", "mixer-s16"], Path(scratch))
