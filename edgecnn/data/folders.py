"""Finding a data set's files, and reading its lists."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from unicodedata import normalize
from urllib.parse import unquote

from edgecnn.core.errors import EdgeCNNError, UsageError, first_few
from edgecnn.core.files import read_text
from edgecnn.core.images import is_image

log = logging.getLogger(__name__)

# What lies among images as a matter of course.
_COMPANIONS = ".cache .csv .data .db .ini .json .md .names .tsv .txt .xml .yaml .yml"


def entries(folder: Path) -> list[Path]:
    """What a file manager shows in `folder`, in a fixed order."""
    return sorted(entry for entry in folder.iterdir() if _visible(entry.name))


def sub_folders(folder: Path) -> list[Path]:
    return [entry for entry in entries(folder) if entry.is_dir()]


def holds_images(folder: Path) -> bool:
    """Itself, and not in its sub-folders."""
    return any(map(is_image, entries(folder)))


def child(folder: Path, *names: str) -> Path | None:
    """The path below `folder`, whatever its letter case, if it exists."""
    for name in names:
        found = [e for e in entries(folder) if e.name.lower() == name] if folder.is_dir() else []
        if not found:
            return None
        folder = found[0]
    return folder


def spellings(name: str) -> list[str]:
    """What a file may be called that a list names so. macOS stores an accent apart from its
    letter, and Label Studio writes a space as `%20`."""
    forms = ((x, normalize("NFC", x), normalize("NFD", x)) for x in (name, unquote(name)))
    return list(dict.fromkeys(form for each in forms for form in each))


def name_key(name: str) -> str:
    """The same for each of a name's `spellings`."""
    return normalize("NFC", unquote(name))


def files_below(root: Path, suffix: str = "") -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(root, onerror=_unreadable, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = [
            name
            for name in sorted(folders)
            if _visible(name) and Path(parent, name).resolve() not in seen
        ]
        wanted = (name for name in sorted(names) if name.lower().endswith(suffix))
        yield from (Path(parent, name) for name in wanted if _visible(name))


def _unreadable(error: OSError) -> None:
    if isinstance(error, PermissionError):
        log.warning("Skipped the folder '%s', which may not be read.", error.filename)


def image_files(root: Path) -> list[Path]:
    """Warns of the files that may be images too, but that Pillow does not read."""
    check_folder(root)
    images, others = [], Counter[str]()
    for file in files_below(root):
        if is_image(file):
            images.append(file)
        elif file.suffix.lower() not in _COMPANIONS.split() and not _is_notice(file):
            others[file.suffix.lower() or "with no suffix"] += 1
    kinds = first_few([f"{count} {suffix}" for suffix, count in others.most_common()], 5)
    if not images:
        found = f", only other files ({kinds})" if others else ""
        raise EdgeCNNError(
            f"There are no images in '{root}'{found}. Give a folder of JPEG or PNG files."
        )
    if others:
        log.warning(
            "Skipped %d of the files in '%s' (%s). Save any images among them as JPEG or PNG.",
            *(others.total(), root, kinds),
        )
    return images


def _is_notice(file: Path) -> bool:
    return file.name.upper().startswith(("README", "LICENSE", "LICENCE", "COPYING"))


def check_folder(root: Path) -> None:
    if not root.is_dir():
        raise UsageError(
            f"'{root}' is a file. Give the folder that holds the images, a list of them, a COCO "
            ".json or a data.yaml."
        )


def lines(
    file: Path, kind: str, is_data: Callable[[str], object] = lambda line: False
) -> Iterator[tuple[str, str]]:
    """Each line that is not empty or a comment, after its place for an error's message.

    `is_data` is asked about a line that looks like either.
    """
    for number, line in enumerate(map(str.strip, read_text(file, kind).split("\n")), 1):
        text = line.rstrip(",;\t ")  # A spreadsheet pads its rows with separators.
        if text != line and is_data(line):
            yield f"'{file}', line {number}", line
        elif text and (not text.startswith("#") or is_data(text)):
            yield f"'{file}', line {number}", text


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
