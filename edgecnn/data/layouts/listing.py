"""`labels.txt`, or a list per split such as `train.txt`, with a line of `file label` per image."""

import logging
import re
from functools import partial
from pathlib import Path

from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.core.files import existing
from edgecnn.data.folders import SUFFIXES, entries, lines
from edgecnn.data.samples import Sample, Splits, file_sample, is_split_name

log = logging.getLogger(__name__)

# Both the file's name and the label may hold spaces, so the suffix ends the name.
_ENTRY = re.compile(
    rf"""["']?(.+?(?:{"|".join(map(re.escape, SUFFIXES))}))["']?(?:([\s,;|]+)(.*))?""",
    re.IGNORECASE,
)


def find(root: Path) -> Splits | None:
    lists = {file.stem.lower(): file for file in entries(root) if file.suffix.lower() == ".txt"}
    chosen = {name: file for name, file in lists.items() if is_split_name(name)}
    if not chosen and "labels" in lists:
        chosen = {"": lists["labels"]}
    # Beside class folders, a labels.txt often holds only the classes' names.
    folders = {entry.name for entry in entries(root) if entry.is_dir()}
    if "" in chosen and {line for _, line in lines(chosen[""], "label list")} & folders:
        return None
    return {name: partial(read_list, file) for name, file in chosen.items()} or None


def read_list(listing: Path) -> list[Sample]:
    samples: dict[Path, Sample] = {}
    for where, line in lines(listing, "label list"):
        match = _ENTRY.fullmatch(line)
        if match is None and not samples and not re.search(r"\w\.[a-zA-Z]{3}", line):
            log.info("%s: taking '%s' for a heading.", where, line)
            continue
        label = _unquoted(match[3] or "") if match else ""
        if not (match and label):
            raise EdgeCNNError(f"{where}: expected `file label`, not '{line}'.")
        if _has_columns(match[3], match[2]):
            raise EdgeCNNError(
                f"{where}: '{line}' has more than two columns. Keep only the file and its label, "
                "or put the label in quotes."
            )
        try:
            file = existing(listing.parent / match[1].strip().replace("\\", "/"), "image")
        except UsageError as error:
            raise EdgeCNNError(f"{where}: {error}") from error
        if (earlier := samples.setdefault(file, file_sample(file, label)).label) != label:
            raise EdgeCNNError(
                f"{where}: '{match[1]}' is labelled both '{earlier}' and '{label}'. Keep one."
            )
    if not samples:
        raise EdgeCNNError(f"'{listing}' lists no images. Add a line of `file label` for each.")
    return list(samples.values())


def _has_columns(label: str, separator: str) -> bool:
    """A space may be part of a name, unless it is between numbers."""
    bare, marks = re.sub(r""""[^"]*"|^'.*'$""", "", label), set(separator) - {" "}
    return bool(marks.intersection(bare) or re.fullmatch(r"[\d.]+(\s+[\d.]+)+", bare))


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1].replace(text[0] * 2, text[0]).strip()
    return text
