"""The latency of our int8 files over that of the peers', in interleaved rounds.

    python benchmarks/latency.py [MODEL...]

Models have their default weights, since the error decides whether gates get gains.
"plain" is the file of `--effort fast`, which never has them.
"""

import itertools
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import peers
from PIL import Image

from edgecnn.board.timing import interleave, warm_up
from edgecnn.data.datasets import read_calibration
from edgecnn.export import export_model

PEERS = {"arm": "litert", "intel": "nncf"}
MODELS = [
    "resnet18",
    "mobilenetv2",
    "timm:efficientnet_b0",
    "timm:mobilenetv3_small_100",
    "timm:mobilenetv3_large_100",
    "mixer-s16",
]


def ratios(files: list[Path], threads: int) -> str:
    calls = [peers.runner(file, threads).invoke for file in files]
    rounds = interleave(calls, [warm_up(call, most_s=0.5) for call in calls], 2)
    ours, *others = (np.array([np.median(block) for block in each]) * 1e3 for each in rounds)
    return " | ".join(f"{np.median(x):.2f}" for x in (ours, *(ours / other for other in others)))


def main(models: list[str], folder: Path) -> None:
    rows, samples, photos = (
        [],
        read_calibration(peers.data("photos/calibration"))[:24],
        folder / "x",
    )
    photos.mkdir()
    for index, sample in enumerate(samples):
        Image.fromarray(sample.pixels()).save(photos / f"{index}.png")
    for model, (target, peer) in itertools.product(models, PEERS.items()):
        if not peers.python(peer):
            print(f"{peers.TITLES[peer]} is not installed: run `make peers`.")
            continue
        own = folder / str(len(rows))
        ours = export_model(model, target, own / "ours", calib=photos, min_agreement=0)
        plain = export_model(model, target, own / "plain", weights="random", effort="fast")
        subject = peers.Subject(model, None, ours.manifest.preprocessing, samples[:8], own / "peer")
        files = [ours.model_files[0], plain.model_files[0], subject.export(peer)[0]]
        rows.append((f"{model} | {target}, against {peers.TITLES[peer]}", files))
    print("| model | target | threads | ours, ms | over plain | over the peer's |")
    print("|---|---|--:|--:|--:|--:|")
    for (title, files), threads in itertools.product(rows, (1, 2)):
        print(f"| {title} | {threads} | {ratios(files, threads)} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1:] or MODELS, Path(scratch))
