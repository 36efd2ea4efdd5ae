"""YOLO's text labels: a file per image, with a line of `class x y width height` per object.

The file is beside its image, or at the same place under `labels` as the image is under `images`.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath

import yaml

from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.files import read_text
from edgecnn.data.folders import SUFFIXES, child, entries, files_below, image_files, lines
from edgecnn.data.samples import Annotation, Sample, Splits, file_sample, is_split_name

log = logging.getLogger(__name__)

_NAME_LISTS = ("classes.txt", "labels.txt")
_SLACK = 0.05  # Rounding, or a box that pokes out of the image, is not a mistake.


def find(root: Path) -> Splits | None:
    images, labels = child(root, "images"), child(root, "labels")
    if not (images and labels and labels.is_dir()):
        images = labels = child(root, "obj_train_data") or images or root
        stems = {entry.stem for entry in entries(images) if entry.suffix.lower() in SUFFIXES}
        if not any(e.stem in stems and e.suffix.lower() == ".txt" for e in entries(images)):
            return None
    read = partial(_read, root, images, labels)
    splits: Splits = {
        entry.stem: partial(read, partial(_listed, entry, images))
        for entry in entries(root)
        if entry.suffix == ".txt" and is_split_name(entry.stem)
    }
    folders = [entry for entry in entries(images) if entry.is_dir()]
    if any(is_split_name(folder.name) for folder in folders):
        splits |= {folder.name: partial(read, partial(image_files, folder)) for folder in folders}
    return splits or {"": partial(read, partial(image_files, images))}


def class_names(root: Path) -> tuple[str, ...]:
    """From the data set's own folder, or from the one above if this is a split of it."""
    folders = [root, child(root, "labels"), child(root, "images")]
    if is_split_name(root.resolve().name):
        folders.append(root.resolve().parent)
    for folder in folders:
        for file in entries(folder) if folder and folder.is_dir() else ():
            if file.suffix in (".yaml", ".yml") and (names := _yaml_names(file)):
                return names
            if file.suffix == ".names" or file.name.lower() in _NAME_LISTS:
                return tuple(line for _, line in lines(file, "class list"))
    return ()


def _yaml_names(file: Path) -> tuple[str, ...]:
    try:  # This loader keeps names such as `no` and `007` as they are written.
        document = yaml.load(read_text(file, "data set description"), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise EdgeCNNError(f"'{file}' is not valid YAML: {error}") from error
    names = document.get("names", []) if isinstance(document, dict) else []
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise EdgeCNNError(f"'{file}': `names` must list every class, from 0 and without gaps.")
    return tuple(names)


def _listed(listing: Path, folder: Path) -> list[Path]:
    """Such lists mostly hold another machine's paths, so the longest matching end decides."""
    by_name: dict[str, list[Path]] = {}
    for image in image_files(folder):
        by_name.setdefault(image.name, []).append(image)
    files = []
    for where, line in lines(listing, "image list"):
        parts = PureWindowsPath(line).parts
        found = by_name.get(parts[-1], []) if parts else []
        for length in range(2, len(parts) + 1):
            found = [image for image in found if image.parts[-length:] == parts[-length:]] or found
        if len(found) != 1:
            raise EdgeCNNError(
                f"{where}: {len(found)} images in '{folder}' match '{line}'. Correct the line."
            )
        files += found
    return list(dict.fromkeys(files))


def _read(root: Path, images: Path, labels: Path, files: Callable[[], list[Path]]) -> list[Sample]:
    names = class_names(root)
    texts = {file.relative_to(labels).with_suffix(""): file for file in files_below(labels, ".txt")}
    pairs = [(image, texts.get(image.relative_to(images).with_suffix(""))) for image in files()]
    if not any(text for _, text in pairs):
        return [file_sample(image) for image, _ in pairs]
    if bare := [image for image, text in pairs if text is None]:
        log.warning(
            "%d of %d images have no label file, and count as showing no object. One is '%s'.",
            *(len(bare), len(pairs), bare[0]),
        )
    return [
        replace(file_sample(image), objects=_objects(text, names), classes=names)
        for image, text in pairs
    ]


def _objects(file: Path | None, names: tuple[str, ...]) -> tuple[Annotation, ...]:
    return tuple(_object(*line, names) for line in lines(file, "label file")) if file else ()


def _object(where: str, line: str, names: tuple[str, ...]) -> Annotation:
    fields = line.partition("#")[0].split()
    if len(fields) == 5:  # Tools that follow the user's locale write 0,5.
        fields = [field.rstrip(",").replace(",", ".") for field in fields]
    try:
        index, x, y, width, height = map(float, fields)
    except ValueError:
        raise EdgeCNNError(
            f"{where}: expected five numbers, `class x y width height`, not '{line[:60]}'. "
            "Export the labels as YOLO boxes."
        ) from None
    if not (index.is_integer() and 0 <= index < (len(names) or math.inf)):
        limit = f"from 0 to {len(names) - 1}, as {len(names)} are named" if names else "from 0"
        raise EdgeCNNError(f"{where}: the class is {index:g}. Give a whole number {limit}.")
    if min(width, height) < 0 or not all(-_SLACK <= v <= 1 + _SLACK for v in (x, y, width, height)):
        raise EdgeCNNError(
            f"{where}: '{line}' is outside 0 to 1. Divide pixels by the image's width and height."
        )
    box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Annotation(names[int(index)] if names else str(int(index)), box, relative=True)
