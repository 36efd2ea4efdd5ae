"""Folders of images, with the labels that their layout gives."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgecnn.runtime.board.errors import EdgeCNNError, UsageError
from edgecnn.runtime.board.files import existing
from edgecnn.runtime.board.spec import Array
from edgecnn.runtime.images import read_image
from edgecnn.text import read_text

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")


@dataclass(frozen=True)
class Sample:
    """`label` is a class's name or index, as the data set spells it."""

    name: str
    pixels: Callable[[], Array]
    label: str | None = None


def read_images(folder: str | Path) -> list[Sample]:
    """Every image in `folder` and below, in a fixed order, without labels."""
    return [_sample(file) for file in _image_files(existing(folder, "image folder"))]


def read_labelled(folder: str | Path) -> list[Sample]:
    """The images that labels.txt lists, or else those in one sub-folder per class."""
    root = existing(folder, "data folder")
    files = _image_files(root)
    for entry in root.iterdir():
        if entry.name.lower() == "labels.txt":
            return _listed(entry)
    for file in files:
        if file.parent == root:
            raise EdgeCNNError(
                f"'{file}' has no label. Put the images in one sub-folder per class, or list them "
                f"in '{root / 'labels.txt'}' as lines of `file label`."
            )
    return [_sample(file, file.relative_to(root).parts[0]) for file in files]


def _sample(file: Path, label: str | None = None) -> Sample:
    return Sample(str(file), partial(read_image, file), label)


def _image_files(root: Path) -> list[Path]:
    if not root.is_dir():
        raise UsageError(f"'{root}' is a file. Give the folder that holds the images.")
    files, seen = [], set()
    for parent, folders, names in os.walk(root, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = [
            name
            for name in sorted(folders)
            if _visible(name) and Path(parent, name).resolve() not in seen
        ]
        images = (n for n in sorted(names) if _visible(n) and n.lower().endswith(_SUFFIXES))
        files += [Path(parent, name) for name in images]
    if not files:
        raise EdgeCNNError(f"There are no images in '{root}'. Give a folder of JPEG or PNG files.")
    return files


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _listed(listing: Path) -> list[Sample]:
    samples = []
    for number, line in enumerate(read_text(listing, "label list").splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, label = _split(line.strip())
        where = f"'{listing}', line {number}"
        if not label:
            raise EdgeCNNError(f"{where}: expected `file label`, not '{line.strip()}'.")
        try:
            file = existing(listing.parent / name.replace("\\", "/"), "image")
        except UsageError as error:
            raise EdgeCNNError(f"{where}: {error}") from error
        samples.append(_sample(file, label))
    if not samples:
        raise EdgeCNNError(f"'{listing}' is empty. Add a line of `file label` for each image.")
    return samples


def _split(line: str) -> tuple[str, str]:
    """Both the file's name and the label may hold spaces, so the suffix ends the name."""
    for end, character in enumerate(line):
        if character in " \t,;" and line[:end].lower().endswith(_SUFFIXES):
            return line[:end], line[end:].strip(" \t,;")
    return line, ""
