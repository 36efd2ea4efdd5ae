"""Controls for the method of `edgecnn bench`, and the time that the depthwise study takes.

    python benchmarks/controls.py                   # all four
    python benchmarks/controls.py same peer

same    A model against a copy of itself gives "no difference" in at least 18 of 20 runs.
double  Twice the layers take twice the time, within 10%.
peer    The p50 is within 5% of OpenVINO's benchmark_app, at the same settings.
study   `edgecnn depthwise` takes under 2 minutes for each target.

Keep the machine idle meanwhile. The exit status is 1 if a control fails.
"""

import argparse
import json
import logging
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgecnn.benchmark.depthwise.blocks import Block, Stack
from edgecnn.benchmark.depthwise.exports import export_stack
from edgecnn.devices import find_device
from edgecnn.export import export_model

TARGETS = ("intel", "arm", "onnx")
RUNS, NEEDED = 20, 18
PEER_ROUNDS = 12  # single runs differ by 10% on a shared machine
Outcome = tuple[bool, str]


def edgecnn(*words: object) -> Any:
    command = [sys.executable, "-m", "edgecnn", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def bench(*bundles: Path, seconds: float, threads: int = 1) -> Any:
    """The last bundle's result."""
    return edgecnn("bench", *bundles, "--threads", threads, "--duration", seconds)["results"][-1]


def resnet18(folder: Path) -> Path:
    path = folder / "resnet18-intel"
    if not path.exists():
        export_model("resnet18", "intel", path, weights="random", effort="fast")
    return path


def same(folder: Path) -> Iterator[Outcome]:
    first = resnet18(folder)
    second = shutil.copytree(first, folder / "copy", dirs_exist_ok=True)
    found = [bench(first, second, seconds=1)["comparison"] for _ in range(RUNS)]
    verdicts, ratios = Counter(x["verdict"] for x in found), [x["ratio"] for x in found]
    yield (
        verdicts["no difference"] >= NEEDED,
        f"{dict(verdicts)}, ratios from {min(ratios):.3f} to {max(ratios):.3f}",
    )


def double(folder: Path) -> Iterator[Outcome]:
    for device in map(find_device, TARGETS):
        stacks = (Stack(Block("", 128, 128, 28, 28), "dense", depth) for depth in (12, 24))
        paths = [export_stack(x, device, device.precision(None), folder).path for x in stacks]
        found = bench(*paths, seconds=2)["comparison"]
        low, high = found["interval"]
        yield (
            abs(found["ratio"] / 2 - 1) <= 0.1,
            f"{device.name}: 24 convolutions take {found['ratio']:.2f}× ({low:.2f}–{high:.2f}) "
            "the time of 12",
        )


def benchmark_app(bundle: Path, seconds: int, threads: int) -> float:
    """Its median in ms. Left to itself it would pick bf16, uint8 input and asynchronous calls."""
    settings = {"INFERENCE_NUM_THREADS": str(threads), "INFERENCE_PRECISION_HINT": "f32"}
    (config := bundle.with_name("config.json")).write_text(json.dumps({"CPU": settings}))
    command = [
        Path(sysconfig.get_path("scripts"), "benchmark_app"),
        *("-m", bundle / "model.xml", "-d", "CPU", "-hint", "latency", "-load_config", config),
        *("-api", "sync", "-ip", "f32", "-t", seconds),
    ]
    output = subprocess.check_output(list(map(str, command)), text=True)
    for key, value in settings.items():
        if not re.search(rf"{key}: .*{value.replace('f32', '(f32|float32)')}\b", output):
            sys.exit(f"benchmark_app did not run with {key}={value}:\n{output}")
    return float(re.findall(r"Median: +([\d.]+) ms", output)[0])


def peer(folder: Path) -> Iterator[Outcome]:
    bundle = resnet18(folder)
    for threads in (1, 2):
        pairs = []
        for number in range(PEER_ROUNDS):  # each goes first in every other round
            before = benchmark_app(bundle, 1, threads) if number % 2 else None
            p50 = bench(bundle, seconds=1, threads=threads)["p50_ms"]
            pairs.append((p50, before or benchmark_app(bundle, 1, threads)))
        ratios = [ours / theirs for ours, theirs in pairs]
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        yield (
            abs(statistics.median(ratios) - 1) <= 0.05,
            f"--threads {threads}: {ours:.2f} ms against {theirs:.2f}, a median ratio of "
            f"{statistics.median(ratios):.3f} (rounds from {min(ratios):.3f} to {max(ratios):.3f})",
        )


def study(folder: Path) -> Iterator[Outcome]:
    for target in TARGETS:
        start = time.monotonic()
        edgecnn("depthwise", "--target", target, "-o", folder / f"depthwise-{target}.json")
        seconds = time.monotonic() - start
        yield seconds < 120, f"{target}: {seconds:.0f} s"


def main() -> None:
    controls = {control.__name__: control for control in (same, double, peer, study)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="CONTROL")
    parser.add_argument("--keep", type=Path, help="a folder for the bundles and the studies")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - controls.keys():
        parser.error(f"no such control: {', '.join(unknown)}")
    logging.disable(logging.WARNING)  # about random weights, which time as well as any
    machine = edgecnn("doctor")["machines"][0]["machine"]
    print(f"{machine['cpu']}, {machine['cores']} cores")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.names or controls:
            for passed, text in controls[name](folder):
                print(f"{'ok  ' if passed else 'FAIL'} {name:7}{text}", flush=True)
                failed |= not passed
    sys.exit(failed)


if __name__ == "__main__":
    main()
