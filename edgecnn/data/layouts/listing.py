"""`labels.txt` or `labels.csv`, or a list per split such as `train.txt`, with a row per image."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.folders import entries, holds_images, lines, sub_folders
from edgecnn.data.rows import Row, RowReader, names_an_image
from edgecnn.data.samples import Sample, Splits, file_sample
from edgecnn.data.splits import is_split_name

log = logging.getLogger(__name__)

SUFFIXES = (".txt", ".csv", ".tsv")
_INDEX_HEADING = re.compile(r"""(""|Unnamed: 0|index)?[,;]""")
_LABEL_HEADING = re.compile(r"(label|class|category)([ _]?name|s)?")
_TELLING_HEADING = re.compile(r".*(split|fold|train|test|valid|box).*|(sub|data ?)?set|x_?(min|1)?")


def find(root: Path) -> Splits | None:
    files = [file for kind in SUFFIXES for file in entries(root) if file.suffix.lower() == kind]
    chosen: dict[str, Path] = {}
    for file in files:
        name = file.stem.lower()
        if (is_split_name(name) or name == "labels") and _is_list(file):
            chosen.setdefault(name, file)
    if (whole := chosen.pop("labels", None)) and not chosen:
        chosen = {"": whole}
    return {name: partial(read_list, file) for name, file in chosen.items()} or None


def class_list(root: Path) -> list[str]:
    """What a labels.txt beside class folders may call them: `cat`, `0 cat` or `cat,0`."""
    files = (file for file in entries(root) if file.name.lower() == "labels.txt")
    rows = [line for file in files for _, line in lines(file, "label list", bool)]
    return [*rows, *(re.sub(r"^\d+[\s:,;]+|[\s:,;]+\d*$", "", row) for row in rows)]


def _is_list(file: Path) -> bool:
    """And not one that names only the classes, or a wider table that repeats their folders."""
    if not file.is_file():
        return False
    plain = file.suffix.lower() == ".txt"
    named = [row for row in lines(file, "label list", bool) if names_an_image(row[1])]
    if not named:
        flat = holds_images(file.parent) and not sub_folders(file.parent)
        return flat and (plain or file.stem.lower() == "labels")
    rows = (RowReader(file).row(*row) for row in named)
    return plain or not all(x and len(x.cells) > 1 and x.file.parent.name in x.cells for x in rows)


def read_list(listing: Path) -> list[Sample]:
    """Either every row has a label, or none has."""
    rows = _rows(listing)
    if not rows:
        raise EdgeCNNError(f"'{listing}' lists no images. Add a line of `file label` for each.")
    labelled = any(row.cells for row in rows)
    for row in rows:
        if labelled and not row.cells:
            raise EdgeCNNError(f"{row.where}: expected `file label`, not '{row.line}'.")
    if wide := next((row for row in rows if len(row.cells) > 1), None) or _unmarked_column(rows):
        raise EdgeCNNError(
            f"{wide.where}: '{wide.line}' has more than two columns. Keep only the file and its "
            "label, or put the label in quotes."
        )
    first: dict[Path, Row] = {}
    for row in rows:
        earlier = first.setdefault(row.file, row)
        if earlier.written != row.written and (earlier.moved and row.moved):
            raise EdgeCNNError(
                f"{row.where}: '{row.written}' and '{earlier.written}' both lead to '{row.file}'. "
                "Copy the images along with their folders."
            )
        if earlier.cells != row.cells:
            raise EdgeCNNError(
                f"{row.where}: '{row.written}' is labelled both '{earlier.cells[0]}' and "
                f"'{row.cells[0]}'. Keep one."
            )
    return [file_sample(row.file, *row.cells) for row in first.values()]


def _rows(listing: Path) -> list[Row]:
    """Without the heading, the comments and a column of indices."""
    reader, rows, doubtful, indexed = RowReader(listing), list[Row](), list[Row](), False
    heading = ""
    found = list(lines(listing, "label list", lambda line: line.strip(",;\t ")))
    padded = len({line[-1] for _, line in found if names_an_image(line)}) == 1
    for where, line in found:
        row = reader.row(where, line.rstrip(",;\t ") if padded else line)
        if row and line.startswith("#") and row.leading:
            doubtful.append(row)
        if row:
            rows.append(row)
        elif line.startswith("#"):
            if names_an_image(line) and line[1].strip() and not reader.row(where, line[1:]):
                log.warning("%s: taking '%s' for a comment, as there is no such file.", where, line)
        elif not rows and not re.search(r"\w\.[a-zA-Z]{3}", line):
            log.info("%s: taking '%s' for a heading.", where, line)
            indexed, heading = bool(_INDEX_HEADING.match(line)), line
        else:
            raise reader.missing(where, line)
    comments = _comments(doubtful, [row for row in rows if not row.line.startswith("#")])
    rows = [row for row in rows if row.where not in comments]
    if (column := _label_column(heading, rows)) is not None:
        return [replace(row, cells=(row.cells[column],)) for row in rows]
    firsts = {row.cells[0] for row in rows if row.leading and row.cells[0].isdecimal()}
    if (indexed and all(row.leading for row in rows)) or (
        len(firsts) == len(rows) and all(_could_be_index(row) for row in rows)
    ):
        return [replace(row, cells=row.cells[1:]) for row in rows]
    return rows


def _label_column(heading: str, rows: Sequence[Row]) -> int | None:
    """Which of several cells the heading names as the label. None if another could change what a
    row means, as a split's name or a box does."""
    names = [name.strip(" \"'").lower() for name in re.split(r"[,;|\t]", heading)]
    found = [place for place, name in enumerate(names) if _LABEL_HEADING.fullmatch(name)]
    if len(found) != 1 or not rows or any(map(_TELLING_HEADING.fullmatch, names)):
        return None
    if {(len(row.cells) + 1, row.leading) for row in rows} != {(len(names), rows[0].leading)}:
        return None
    column = found[0] - (found[0] > rows[0].leading)
    others = (cell for row in rows for place, cell in enumerate(row.cells) if place != column)
    return None if found[0] == rows[0].leading or any(map(is_split_name, others)) else column


def _could_be_index(row: Row) -> bool:
    return len(row.cells) == 2 and not is_split_name(row.cells[1])


def _comments(doubtful: Sequence[Row], others: Sequence[Row]) -> set[str]:
    """Of the rows whose first cell starts with `#`. That can only be a label where labels lead."""
    labels = {row.cells[0] for row in others if row.leading == len(row.cells) == 1}
    return {
        row.where for row in doubtful if not labels or len(row.cells) > 1 or _commented(row, labels)
    }


def _commented(row: Row, labels: set[str]) -> bool:
    rest = row.cells[0][1:]
    return rest.strip() in labels or (row.spaced and rest[:1] == " ")


def _unmarked_column(rows: Sequence[Row]) -> Row | None:
    """A space may be part of a label, so only the words can show a third column: a split's name
    in every row or after a label that is known without it, or a number beside unlike names."""
    spaced = [(row, words) for row in rows if row.spaced and len(words := row.cells[0].split()) > 1]
    labels = {row.cells[0] for row in rows if row.cells}
    for end, rest in ((-1, slice(-1)), (0, slice(1, None))):
        split = [(row, words) for row, words in spaced if is_split_name(words[end])]
        stems = {" ".join(words[rest]) for _, words in split}
        if split and (len(split) == len(rows) or len(stems) < len({x.cells for x, _ in split})):
            return split[0][0]
        if known := [row for row, words in split if end and " ".join(words[rest]) in labels]:
            return known[0]
        numbered = [words for _, words in spaced if re.fullmatch(r"-?[\d.]+", words[end])]
        if len(numbered) == len(rows) and len({tuple(words[rest]) for words in numbered}) > 1:
            return rows[0]
    return next((row for row, _ in spaced if re.fullmatch(r"[-\d.\s]+", row.cells[0])), None)
