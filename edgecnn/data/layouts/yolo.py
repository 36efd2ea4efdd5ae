"""YOLO's text labels: a file per image, with a line of `class x y width height` per object.

A line may go on with keypoints, or have an outline's points in place of the box.
The file is beside its image, or at the same place under `labels` as the image is under `images`.
"""

import logging
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.files import read_text
from edgecnn.core.images import is_image
from edgecnn.data.folders import child, entries, files_below, image_files, lines, name_key
from edgecnn.data.labels import read_classes
from edgecnn.data.samples import Annotation, Sample, Splits, file_sample
from edgecnn.data.splits import is_split_name, kind_of

log = logging.getLogger(__name__)

YAML = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "labels.txt")
_SLACK = 0.05  # Rounding, or a box that pokes out of the image, is not a mistake.


def find(root: Path) -> Splits | None:
    images, labels = child(root, "images"), child(root, "labels")
    if not (images and labels and labels.is_dir()):
        images = labels = child(root, "obj_train_data") or images or root
        stems = {name_key(entry.stem) for entry in entries(images) if is_image(entry)}
        texts = (entry for entry in entries(images) if entry.suffix.lower() == ".txt")
        if not any(name_key(text.stem) in stems for text in texts):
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


@dataclass(frozen=True)
class Description:
    """The classes' `names`, and how many keypoints an object has, of how many numbers each."""

    names: tuple[str, ...] = ()
    keypoints: tuple[int, ...] = ()


def _description(root: Path, texts: Iterable[Path]) -> Description:
    """From the data set's own folder, or from the one above if this is a split of it."""
    folders = [root, child(root, "labels"), child(root, "images")]
    if is_split_name(root.resolve().name):
        folders.append(root.resolve().parent)
    for folder in folders:
        for file in entries(folder) if folder and folder.is_dir() else ():
            if file.suffix in YAML and (found := described(file, read_yaml(file))).names:
                return found
            if file.suffix == ".names" or file.name.lower() in _NAME_LISTS:
                return Description(read_classes(file, partial(_classes_used, texts)))
    return Description()


def _classes_used(texts: Iterable[Path]) -> int:
    """One more than the highest class of any object, in any split."""
    rows = (line for file in texts for _, line in lines(file, "label file"))
    found = filter(None, (re.match(r"(\d{1,9})(\.0*)?\s+[\d.]", line) for line in rows))
    return max((int(match[1]) + 1 for match in found), default=0)


def read_yaml(file: Path) -> dict[str, Any]:
    try:  # This loader keeps names such as `no` and `007` as they are written.
        document = yaml.load(read_text(file, "data set description"), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise EdgeCNNError(f"'{file}' is not valid YAML: {error}") from error
    return document if isinstance(document, dict) else {}


def described(file: Path, document: dict[str, Any]) -> Description:
    names = document.get("names", [])
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise EdgeCNNError(f"'{file}': `names` must list every class, from 0 and without gaps.")
    match document.get("kpt_shape"):
        case None:
            return Description(tuple(names))
        case [str(count), "2" | "3" as width] if count.isdecimal():
            return Description(tuple(names), (int(count), int(width)))
    raise EdgeCNNError(f"'{file}': `kpt_shape` must be a count and then 2 or 3, as in [17, 3].")


def _listed(listing: Path, folder: Path) -> list[Path]:
    """Such lists mostly hold another machine's paths, so the longest matching end decides."""
    by_name: dict[str, list[Path]] = {}
    for image in image_files(folder):
        by_name.setdefault(image.name, []).append(image)
    files, known = [], {image for same in by_name.values() for image in same}
    rows = lines(listing, "image list", lambda line: line in by_name or (folder / line) in known)
    for where, line in rows:
        parts = PureWindowsPath(line).parts
        found = by_name.get(parts[-1], []) if parts else []
        for length in range(2, len(parts) + 1):
            found = [image for image in found if image.parts[-length:] == parts[-length:]] or found
        if split := _split_of(parts):  # whose images are not another split's of the same name
            found = [x for x in found if _split_of(x.relative_to(folder).parts) in (split, None)]
        if len(found) != 1:
            raise EdgeCNNError(
                f"{where}: {len(found)} images in '{folder}' match '{line}'. Correct the line."
            )
        files += found
    return list(dict.fromkeys(files))


def _split_of(parts: Sequence[str]) -> str | None:
    return next((kind_of(name) for name in parts[-2:-4:-1] if is_split_name(name)), None)


def _read(root: Path, images: Path, labels: Path, files: Callable[[], list[Path]]) -> list[Sample]:
    def key(file: Path, folder: Path) -> str:
        return name_key(str(file.relative_to(folder).with_suffix("")))

    texts = {key(file, labels): file for file in files_below(labels, ".txt")}
    pairs = [(image, texts.get(key(image, images))) for image in files()]
    return labelled(pairs, _description(root, texts.values()))


def labelled(pairs: Sequence[tuple[Path, Path | None]], description: Description) -> list[Sample]:
    """From each image with its label file, if it has one."""
    if not any(text for _, text in pairs):
        return [file_sample(image) for image, _ in pairs]
    if bare := [image for image, text in pairs if text is None]:
        log.warning(
            "%d of %d images have no label file, and count as showing no object. One is '%s'.",
            *(len(bare), len(pairs), bare[0]),
        )
    return [
        replace(file_sample(image), objects=_objects(text, description), classes=description.names)
        for image, text in pairs
    ]


def _objects(file: Path | None, description: Description) -> tuple[Annotation, ...]:
    return tuple(_object(*line, description) for line in lines(file, "label file")) if file else ()


def _object(where: str, line: str, description: Description) -> Annotation:
    names, (count, width) = description.names, description.keypoints or (0, 2)
    fields = line.partition("#")[0].split()
    polygon = not count and len(fields) > 5 and len(fields) % 2
    try:  # Tools that follow the user's locale write 0,5.
        index, *values = (float(field.rstrip(",").replace(",", ".")) for field in fields)
    except ValueError:
        values = []
    if not values or not (polygon or len(values) == 4 + count * width):
        wanted = f"a box and {count} keypoints" if count else "five numbers"
        raise EdgeCNNError(
            f"{where}: expected {wanted}, `class x y width height{' ...' if count else ''}`, not "
            f"'{line[:60]}'. Export the labels as YOLO boxes or outlines. Keypoints need "
            "`kpt_shape` in data.yaml."
        )
    if not (index.is_integer() and 0 <= index < (len(names) or math.inf)):
        limit = f"from 0 to {len(names) - 1}, as {len(names)} are named" if names else "from 0"
        raise EdgeCNNError(f"{where}: the class is {index:g}. Give a whole number {limit}.")
    placing = values if polygon else values[:4]
    if not all(-_SLACK <= v <= 1 + _SLACK for v in placing) or (
        not polygon and min(placing[2:]) < 0
    ):
        raise EdgeCNNError(
            f"{where}: '{line[:60]}' is outside 0 to 1. Divide pixels by the image's width and "
            "height."
        )
    label = names[int(index)] if names else str(int(index))
    if polygon:
        xs, ys = values[::2], values[1::2]
        box = (min(xs), min(ys), max(xs), max(ys))
        return Annotation(label, box, relative=True, outline=[values])
    x, y, across, down = placing
    box = (x - across / 2, y - down / 2, x + across / 2, y + down / 2)
    points = (values[start : start + width] for start in range(4, len(values), width))
    keypoints = tuple((p[0], p[1], p[2] if width == 3 else 2.0 * (min(p) >= 0)) for p in points)
    return Annotation(label, box, relative=True, keypoints=keypoints)
