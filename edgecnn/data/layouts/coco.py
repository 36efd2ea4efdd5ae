"""COCO's JSON: boxes, outlines and keypoints, in one file for each split."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from edgecnn.core.arrays import Outline
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.files import read_text
from edgecnn.data.folders import child, entries
from edgecnn.data.samples import Annotation, Sample, Splits, file_sample
from edgecnn.data.splits import is_split_name

_LARGEST_GIB = 1
_NAMES = re.compile(r"instances|keypoints|annotations|coco|labels|result|train|val|test", re.I)


def find(root: Path) -> Splits | None:
    """Only by the files' names, since the largest take a while to read."""
    folder = child(root, "annotations")
    files = [
        file
        for file in entries(folder if folder and folder.is_dir() else root)
        if file.suffix.lower() == ".json" and _NAMES.search(file.stem) and _looks_right(file)
    ]
    names = [re.sub("^instances_", "", file.stem) for file in files]
    if len(files) == 1:
        names = [name if is_split_name(name := re.split("[_.]", files[0].stem)[-1]) else ""]
    return {name: partial(read, file) for name, file in zip(names, files, strict=True)} or None


def _looks_right(file: Path) -> bool:
    with file.open("rb") as opened:
        return bool(re.search(rb'"(images|annotations|categories)"\s*:\s*\[', opened.read(1 << 20)))


def read(file: Path) -> list[Sample]:
    if file.stat().st_size > _LARGEST_GIB << 30:
        raise EdgeCNNError(f"'{file}' is over {_LARGEST_GIB} GiB. Give a file with fewer images.")
    try:
        document = json.loads(read_text(file, "COCO file"))
    except (ValueError, RecursionError) as error:
        raise EdgeCNNError(f"'{file}' is not valid JSON ({error}). Export it again.") from error
    where = "the document"
    try:
        names = {entry["id"]: str(entry["name"]) for entry in document["categories"]}
        paths = {entry["id"]: PureWindowsPath(entry["file_name"]) for entry in document["images"]}
        objects: dict[Any, list[Annotation]] = {key: [] for key in paths}
        for number, entry in enumerate(document.get("annotations", ()), 1):
            where = f"annotation number {number}"
            objects[entry["image_id"]].append(_object(entry, names[entry["category_id"]]))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise EdgeCNNError(
            f"'{file}' is not a COCO data set: in {where}, {fault}. Export it again as COCO JSON."
        ) from error
    labelled, folders = "annotations" in document, _image_folders(file)
    return [
        replace(
            file_sample(_image(path, folders, file)),
            objects=tuple(objects[key]) if labelled else None,
            classes=tuple(dict.fromkeys(names.values())),
        )
        for key, path in paths.items()
    ]


def _object(entry: dict[str, Any], label: str) -> Annotation:
    x, y, width, height = _numbers(entry["bbox"], 4)[0]
    crowd = bool(int(entry.get("iscrowd") or 0))
    return Annotation(
        label,
        (x, y, x + width, y + height),
        difficult=crowd,
        crowd=crowd,
        area=float(entry.get("area") or width * height),
        outline=_outline(entry.get("segmentation")),
        keypoints=tuple(map(tuple, _numbers(entry.get("keypoints") or (), 3))),
    )


def _numbers(values: Any, width: int) -> list[Any]:
    rows = np.array(values, float).reshape(-1, width)
    if not np.isfinite(rows).all():
        raise ValueError("a coordinate is not a number")
    return list(rows.tolist())


def _outline(given: Any) -> Outline | None:
    if isinstance(given, dict):
        return {"size": list(map(int, given["size"])), "counts": given["counts"]}
    polygons = (np.ravel(_numbers(polygon, 2)).tolist() for polygon in given or ())
    return [polygon for polygon in polygons if len(polygon) >= 6] or None


def _image_folders(file: Path) -> list[Path]:
    """Where COCO itself and the usual labelling tools put the images."""
    here, split = file.absolute().parent, re.split("[_.]", file.stem)[-1]
    inner = (split, f"images/{split}", "images", "data", "JPEGImages", "")
    return [folder for base in (here, here.parent) for x in inner if (folder := base / x).is_dir()]


def _image(path: PureWindowsPath, folders: Sequence[Path], file: Path) -> Path:
    """The name may be another machine's path, so the longest end of it that is here decides."""
    for start in range(bool(path.anchor), len(path.parts)):
        for folder in folders:
            if (image := folder.joinpath(*path.parts[start:])).is_file():
                return image
    raise EdgeCNNError(
        f"'{file}' names the image '{path.name}', which is not beside it. Put the images in its "
        "folder, or in one called `images` beside it or beside its folder."
    )
