"""A list of class names, in which a line that is dropped would shift every later class."""

import logging
from collections.abc import Callable
from pathlib import Path

from edgecnn.core.files import read_text

log = logging.getLogger(__name__)


def read_classes(file: Path, used: Callable[[], int]) -> tuple[str, ...]:
    """`#`, `#1` and `;` are names. An empty line or a `# comment` is none, unless there would then
    be fewer names than the labels have `used`."""
    rows = [line.strip() for line in read_text(file, "class list").split("\n")]
    while rows and not rows[-1]:
        rows.pop()
    for mark in ",;":
        if len(rows) > 1 and all(row.endswith(mark) for row in rows if row and row[0] != "#"):
            rows = [row.rstrip(f"{mark}\t ") for row in rows]  # as a spreadsheet pads them
    named = [index for index, row in enumerate(rows) if _is_name(row)]
    if len(named) == len(rows):
        return tuple(rows)
    if (needed := used()) > len(named):
        return tuple(row or f"class {index}" for index, row in enumerate(rows))
    if named and named[-1] >= len(named) > needed:
        first = next(place for place, index in enumerate(named) if place != index)
        log.warning(
            "'%s', line %d, is empty or a comment, and is not counted as a class. If it is one, "
            "give it a name.",
            *(file, first + 1),
        )
    return tuple(rows[index] for index in named)


def _is_name(row: str) -> bool:
    padding = len(row) > 1 and not row.strip(",;\t ")
    return bool(row) and not padding and not (row[0] == "#" and len(row.split()) > 1)
