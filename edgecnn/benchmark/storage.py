"""Saving results, and loading them from the JSON that holds everything."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from edgecnn.benchmark.results import (
    FORMAT,
    Bench,
    Depthwise,
)
from edgecnn.benchmark.spreadsheet import as_csv
from edgecnn.board.bundle import MANIFEST
from edgecnn.core.errors import EdgeCNNError, UsageError, option
from edgecnn.core.files import check_unprotected, read_text, write_atomically
from edgecnn.core.records import check_format, from_json

Result = Bench | Depthwise
_KINDS: dict[str, type[Result]] = {"bench": Bench, "depthwise": Depthwise}
_AGAIN = "Give a .json file that `edgecnn bench` or `edgecnn depthwise` saved."


def check_output(file: str, suffixes: Sequence[str]) -> Path:
    """Called first, so that a mistake does not cost the run."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in suffixes or path.is_dir() or path.name == MANIFEST:
        raise UsageError(
            f"{option('output')} needs a {' or '.join(suffixes)} file of its own, not '{file}'."
        )
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(
            f"Cannot write '{file}' in '{folder}'. Choose another place with {option('output')}."
        )
    check_unprotected(path)
    return path


def as_json(result: Result) -> str:
    return json.dumps(asdict(result), indent=1, allow_nan=False) + "\n"


def save(result: Result, path: Path) -> None:
    text = as_json(result) if path.suffix.lower() == ".json" else as_csv(result)
    write_atomically(path, text.encode(errors="replace"))


def load(file: str) -> Result:
    try:
        document = json.loads(read_text(file, "result file"))
        if not isinstance(document, dict) or str(document.get("kind")) not in _KINDS:
            raise EdgeCNNError(f"'{file}' is not a result. {_AGAIN}")
        check_format(document, FORMAT, f"'{file}' has result")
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
