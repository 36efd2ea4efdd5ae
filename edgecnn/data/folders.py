"""Finding a data set's files, and reading its lists."""

import os
from collections.abc import Iterator
from pathlib import Path

from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.core.files import read_text

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")


def entries(folder: Path) -> list[Path]:
    """What a file manager shows in `folder`, in a fixed order."""
    return sorted(entry for entry in folder.iterdir() if _visible(entry.name))


def child(folder: Path, *names: str) -> Path | None:
    """The path below `folder`, whatever its letter case, if it exists."""
    for name in names:
        found = [e for e in entries(folder) if e.name.lower() == name] if folder.is_dir() else []
        if not found:
            return None
        folder = found[0]
    return folder


def files_below(root: Path, *suffixes: str) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(root, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = [
            name
            for name in sorted(folders)
            if _visible(name) and Path(parent, name).resolve() not in seen
        ]
        wanted = (name for name in sorted(names) if name.lower().endswith(suffixes))
        yield from (Path(parent, name) for name in wanted if _visible(name))


def image_files(root: Path) -> list[Path]:
    check_folder(root)
    if files := list(files_below(root, *SUFFIXES)):
        return files
    raise EdgeCNNError(f"There are no images in '{root}'. Give a folder of JPEG or PNG files.")


def check_folder(root: Path) -> None:
    if not root.is_dir():
        raise UsageError(
            f"'{root}' is a file. Give the folder that holds the images, a COCO .json or a "
            "data.yaml."
        )


def lines(file: Path, kind: str) -> Iterator[tuple[str, str]]:
    """Each line that is not empty or a comment, after its place for an error's message."""
    for number, line in enumerate(read_text(file, kind).split("\n"), 1):
        text = line.strip().rstrip(",;\t ")  # A spreadsheet pads its rows with separators.
        if text and not text.startswith("#"):
            yield f"'{file}', line {number}", text


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
