"""Trains four models with their defaults, and measures the exported files on the test images.

    EDGECNN_TEST_DATA=DATA python benchmarks/training.py FOLDER [MODEL...]

DATA holds `mnist` and `bccd`; docs/datasets.md names their sources. Weights and bundles stay in
FOLDER, and a model that is already trained there is only measured again. Every step is an `edgecnn`
command. The exit status is 1 if a figure misses its goal.
"""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

MOST_MINUTES = 15
MOST_DROP = 0.01
FLOAT, INT8 = "onnx", ("arm", "intel")


@dataclass(frozen=True)
class Task:
    data: str
    split: str
    metric: str
    goal: float


TASKS = {
    "lenet5": Task("mnist", "train", "top1", 0.99),
    "mixer-tiny": Task("mnist", "train", "top1", 0.96),
    "capsnet": Task("mnist", "train", "top1", 0.98),
    "yolov1-resnet18": Task("bccd", "trainval", "map", 0.60),
}


def edgecnn(*arguments: object) -> Any:
    words = list(map(str, arguments))
    print(f"$ edgecnn {shlex.join(words)}", file=sys.stderr, flush=True)
    command = [sys.executable, "-m", "edgecnn", *words, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def train(model: str, data: Path, weights: Path, threads: int) -> dict[str, float]:
    """The whole command's times, from the imports to the last validation."""
    record = weights.with_suffix(".json")
    if not (weights.exists() and record.exists()):
        wall, processor = time.monotonic(), processor_seconds()
        result = edgecnn(
            "train", model, data, "--split", TASKS[model].split, "--device", "cpu", "-o", weights
        )
        times = {
            "threads": threads,
            "wall_minutes": (time.monotonic() - wall) / 60,
            "cpu_minutes": (processor_seconds() - processor) / 60,
        }
        record.write_text(json.dumps(result | {"times": times}, indent=1))
    return dict(json.loads(record.read_text())["times"])


def measure(model: str, data: Path, weights: Path, target: str, threads: int) -> Any:
    bundle = weights.with_name(f"{model}-{target}")
    calibration = ["--calib", data] if target in INT8 else []
    edgecnn("export", model, "--weights", weights, "--target", target, "-o", bundle, *calibration)
    return edgecnn("eval", bundle, data, "--split", "test", "--threads", threads)


def misses(task: Task, times: dict[str, float], figures: dict[str, float]) -> list[str]:
    # On a machine with other work, CPU time is the better limit on what an idle one would take.
    slow = min(times["wall_minutes"], times["cpu_minutes"]) > MOST_MINUTES
    found = {"time": slow, "float": figures[FLOAT] < task.goal}
    found |= {target: round(figures[FLOAT] - figures[target], 9) > MOST_DROP for target in INT8}
    return [name for name, missed in found.items() if missed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(TASKS))
    parser.add_argument("--data", type=Path, default=os.environ.get("EDGECNN_TEST_DATA"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--train-only", action="store_true")
    options = parser.parse_args()
    if options.data is None:
        parser.error("give --data, or set EDGECNN_TEST_DATA")
    if unknown := set(options.models) - set(TASKS):
        parser.error(f"choose from {', '.join(TASKS)}, not {', '.join(unknown)}")
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    columns = ("threads", "wall min", "CPU min", "goal", "float", *(f"{t} int8" for t in INT8))
    table, failed = Table("model", *columns, "missed"), False
    for model in options.models or TASKS:
        task, weights = TASKS[model], options.folder / f"{model}.safetensors"
        data = options.data / task.data
        times = train(model, data, weights, options.threads)
        if options.train_only:
            continue
        scores = {t: measure(model, data, weights, t, options.threads) for t in (FLOAT, *INT8)}
        figures = {target: score[task.metric] for target, score in scores.items()}
        missed = misses(task, times, figures)
        failed |= bool(missed)
        table.add_row(
            model,
            *(f"{round(value, 1):g}" for value in times.values()),
            *(f"{value:.2%}" for value in (task.goal, *figures.values())),
            ", ".join(missed),
        )
        for rows in zip(*(score.get("classes", ()) for score in scores.values()), strict=True):
            table.add_row(f"  {rows[0]['label']}", *[""] * 4, *(f"{r['ap']:.2%}" for r in rows))
    if table.rows:
        Console(width=120).print(table)
    sys.exit(failed)


if __name__ == "__main__":
    main()
