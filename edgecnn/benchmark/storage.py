"""Results as files: JSON that holds everything, and CSV with one line per result."""

import csv
import io
import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edgecnn.benchmark.cautions import sensed
from edgecnn.benchmark.results import (
    FORMAT,
    Bench,
    Depthwise,
    Interval,
    Row,
    Study,
    Timing,
    Whole,
)
from edgecnn.runtime.board.bundle import MANIFEST
from edgecnn.runtime.board.errors import EdgeCNNError, UsageError
from edgecnn.runtime.board.files import write_atomically
from edgecnn.runtime.board.records import from_json
from edgecnn.text import read_text

Result = Bench | Depthwise
_KINDS: dict[str, type[Result]] = {"bench": Bench, "depthwise": Depthwise}
_AGAIN = "Give a file that `edgecnn bench` or `edgecnn depthwise` wrote with -o."


def check_output(file: str, suffixes: Sequence[str]) -> Path:
    """Called first, so that a mistake does not cost the run."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in suffixes or path.is_dir() or path.name == MANIFEST:
        raise UsageError(f"-o needs a {' or '.join(suffixes)} file of its own, not '{file}'.")
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"Cannot write '{file}' in '{folder}'. Choose another place with -o.")
    return path


def save(result: Result, path: Path) -> None:
    if path.suffix.lower() == ".json":
        text = json.dumps(asdict(result), indent=1, allow_nan=False) + "\n"
    else:
        text = _as_csv(result)
    write_atomically(path, text.encode(errors="replace"))


def load(file: str) -> Result:
    try:
        document = json.loads(read_text(file, "result file"))
        if not isinstance(document, dict) or str(document.get("kind")) not in _KINDS:
            raise EdgeCNNError(f"'{file}' is not a result. {_AGAIN}")
        if isinstance(version := document.get("format"), int) and version > FORMAT:
            raise EdgeCNNError(
                f"'{file}' has result format {version}, and this edgecnn reads up to {FORMAT}. "
                "Upgrade edgecnn."
            )
        result = from_json(_KINDS[document["kind"]], document)
        _check(result)
    except ValueError as error:
        raise EdgeCNNError(f"'{file}' is damaged, or is not JSON: {error}. {_AGAIN}") from error
    return result


def _check(result: Result) -> None:
    """What the types alone do not say."""
    if isinstance(result, Depthwise):
        intervals = [row.interval for row in result.rows]
    else:
        intervals = [timing.p50_interval for timing in result.results]
        for timing in result.results:
            counts, samples = timing.rounds, timing.samples_ms
            if not counts or min(counts) < 1 or sum(counts) != len(samples) or min(samples) <= 0:
                raise ValueError("'samples_ms' does not agree with 'rounds'")
    if any(len(interval) != 2 for interval in intervals):
        raise ValueError("an interval lacks an end")


def _as_csv(result: Result) -> str:
    if isinstance(result, Bench):
        lines = list(map(_timing_line, result.results))
    else:
        lines = [
            _study_line(study, part)
            for study in result.studies
            for part in (*result.rows_of(study), study.whole)
            if part is not None
        ]
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(dict.fromkeys(key for line in lines for key in line)))
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in line.items()} for line in lines)
    return stream.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return f"{value:.6g}" if isinstance(value, float) else value


def _with_ends(name: str, value: float | None, interval: Interval) -> dict[str, Any]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), (value, *interval), strict=True))


def _setting(where: Timing | Study) -> dict[str, Any]:
    machine, runtime = where.machine, asdict(where.runtime)
    return {
        "target": where.target,
        "host": machine.host,
        "machine": machine.name,
        "hardware": machine.hardware,
        "runtime": runtime.pop("name"),
        **runtime,
    }


def _circumstances(where: Timing | Study) -> dict[str, Any]:
    said = {name.lower().replace(" ", "_"): text for name, text in sensed(where.conditions).items()}
    return said | {"warnings": " ".join(where.warnings)}


def _timing_line(timing: Timing) -> dict[str, Any]:
    accuracy, comparison = timing.accuracy, timing.comparison
    return {
        "bundle": timing.bundle,
        "model": timing.model,
        **_setting(timing),
        **_with_ends("p50_ms", timing.p50_ms, timing.p50_interval),
        **_with_ends("p90_ms", timing.p90_ms, timing.p90_interval),
        **_with_ends("p99_ms", timing.p99_ms, timing.p99_interval),
        "calls": len(timing.samples_ms),
        "load_ms": timing.load_ms,
        "first_ms": timing.first_ms,
        "peak_memory_bytes": timing.peak_memory_bytes,
        "reference_snr_db": timing.reference_snr_db,
        "metric": accuracy and accuracy.metric,
        "accuracy": accuracy and accuracy.exported,
        "baseline": comparison and comparison.baseline,
        "ratio": comparison and comparison.ratio,
        "verdict": comparison and comparison.verdict,
        **_circumstances(timing),
    }


def _study_line(study: Study, part: Row | Whole) -> dict[str, Any]:
    values = asdict(part)
    if isinstance(part, Whole):
        values["layer"] = f"all of {values.pop('model')}"
    else:
        values |= {key: "x".join(map(str, values[key])) for key in ("kernel", "stride")}
    measured = _with_ends("measured", values.pop("measured"), values.pop("interval"))
    return {**_setting(study), **values, **measured, **_circumstances(study)}
