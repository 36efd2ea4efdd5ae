"""An image with its labels, and finding image files."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgecnn.core.arrays import Array, Box
from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.core.images import read_image
from edgecnn.core.text import read_text

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")


@dataclass(frozen=True)
class Annotation:
    """`box` is x1, y1, x2, y2: the object's edges, so that its width is x2 - x1.

    They are in pixels, or with `relative` in fractions of the image.
    """

    label: str
    box: Box
    difficult: bool = False
    relative: bool = False

    def in_pixels(self, width: int, height: int) -> Box:
        x1, y1, x2, y2 = self.box
        return (x1 * width, y1 * height, x2 * width, y2 * height) if self.relative else self.box


@dataclass(frozen=True)
class Sample:
    """A classifier's sample has `label`, and a detector's has `objects`.

    A label is a class's name or index, as the data set spells it. `classes` are the data set's
    names, where it numbers them itself.
    """

    name: str
    pixels: Callable[[], Array]
    label: str | None = None
    objects: tuple[Annotation, ...] | None = None
    classes: tuple[str, ...] = ()

    @property
    def labels(self) -> list[str]:
        if self.label is not None:
            return [self.label]
        return [annotation.label for annotation in self.objects or ()]


# A data set's parts by name, each read when it is called. A set with no parts has the one name "".
Splits = dict[str, Callable[[], list[Sample]]]
TRAINING_NAMES = ("train", "training", "trainval", "calibration")
HELD_OUT_NAMES = ("test", "testing", "val", "valid", "validation")


def is_split_name(name: str) -> bool:
    """Such as `train`, `Test` or `val2017`."""
    return name.lower().rstrip("0123456789") in (*TRAINING_NAMES, *HELD_OUT_NAMES)


def file_sample(file: Path, label: str | None = None) -> Sample:
    return Sample(str(file), partial(read_image, file), label)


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
        raise UsageError(f"'{root}' is a file. Give the folder that holds the images.")


def lines(file: Path, kind: str) -> Iterator[tuple[str, str]]:
    """Each line that is not empty or a comment, after its place for an error's message."""
    for number, line in enumerate(read_text(file, kind).split("\n"), 1):
        text = line.strip().rstrip(",;\t ")  # A spreadsheet pads its rows with separators.
        if text and not text.startswith("#"):
            yield f"'{file}', line {number}", text


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
