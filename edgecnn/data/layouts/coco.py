"""COCO's JSON: boxes, outlines and keypoints, in one file for each split."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os.path import isfile
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from edgecnn.core.arrays import Outline
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.files import read_text
from edgecnn.data import run_lengths
from edgecnn.data.folders import child, entries, spellings, sub_folders
from edgecnn.data.samples import Annotation, Sample, Size, Splits, file_sample, stated_size
from edgecnn.data.splits import is_split_name, kind_of, split_in

log = logging.getLogger(__name__)

_LARGEST_GIB = 1
_NAMES = re.compile(r"instances|keypoints|annotations|coco|labels|result|train|val|test", re.I)
_KIND = re.compile(r"^(instances|(person_)?keypoints|annotations)_|_(annotations|keypoints)$")
_WITHOUT_OBJECTS = re.compile(r"captions_|image_info_|panoptic_")


def find(root: Path, keypoints: bool = False) -> Splits | None:
    """Only by the files' names, since the largest take a while to read. Of several files for one
    split, that of its `keypoints` or else its instances has the split's own name."""
    folder = child(root, "annotations")
    files = _files(folder) if folder and folder.is_dir() else []
    files = files or _files(root)
    files = [file for file in files if not _WITHOUT_OBJECTS.match(file.stem)] or files
    if len(files) == 1:
        return {split_in(files[0].stem) or "": partial(read, files[0])}
    first = "keypoints" if keypoints else "instances"
    splits: Splits = {}
    for file in sorted(files, key=lambda file: first not in file.stem.lower()):
        name = _KIND.sub("", file.stem) or file.stem
        splits[file.stem if name in splits else name] = partial(read, file)
    return dict(sorted(splits.items())) or None


def named(root: Path, name: str) -> Path | None:
    """The file of that name, whichever split it is for."""
    files = (f"{start}{name.lower()}.json" for start in ("", "instances_"))
    places = (x for file in files for x in (child(root, "annotations", file), child(root, file)))
    return next((x for x in places if x and x.is_file() and _looks_right(x)), None)


def find_keypoints(root: Path) -> Splits | None:
    folders = filter(None, (child(root, "annotations"), root))
    names = (file.name.lower() for x in folders if x.is_dir() for file in entries(x))
    return find(root, keypoints=True) if any("keypoints" in name for name in names) else None


def _files(folder: Path) -> list[Path]:
    return [
        file
        for file in entries(folder)
        if file.suffix.lower() == ".json" and _NAMES.search(file.stem) and _looks_right(file)
    ]


def _looks_right(file: Path) -> bool:
    with file.open("rb") as opened:
        start = opened.read(1 << 20)
    if not start:  # as a failed export leaves it
        return bool(re.search("annotations|instances|coco", file.stem, re.I))
    return bool(re.search(rb'"(images|annotations|categories)"\s*:\s*\[', start))


@dataclass(frozen=True)
class _Image:
    written: str
    size: Size | None
    objects: list[Annotation] = field(default_factory=list, compare=False)


def read(file: Path) -> list[Sample]:
    if file.stat().st_size > _LARGEST_GIB << 30:
        raise EdgeCNNError(f"'{file}' is over {_LARGEST_GIB} GiB. Give a file with fewer images.")
    try:
        document = json.loads(read_text(file, "COCO file"))
    except (ValueError, RecursionError) as error:
        raise EdgeCNNError(f"'{file}' is not valid JSON ({error}). Export it again.") from error
    where, placeless = "the document", 0
    try:
        names = _by_id(file, "categories", [(x, str(x["name"])) for x in document["categories"]])
        images = _by_id(file, "images", [(x, _image(x)) for x in document["images"]])
        for number, entry in enumerate(document.get("annotations") or (), 1):
            where = f"annotation number {number}"
            if (found := _object(entry, names)) is None:
                placeless += 1
            else:
                images[_id(entry["image_id"])].objects.append(found)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        fault = f"{error.args[0]} is missing" if isinstance(error, KeyError) else error
        raise EdgeCNNError(
            f"'{file}' is not a COCO data set: in {where}, {fault}. Export it again as COCO JSON."
        ) from error
    if placeless:
        log.warning("Skipped %d annotations in '%s' with no box or outline.", placeless, file)
    boxes = [item.box for image in images.values() for item in image.objects]
    relative = bool(boxes) and 0 < max(map(max, boxes)) <= 1.05  # fractions, as YOLO's are
    labelled, classes = "annotations" in document, tuple(dict.fromkeys(names.values()))
    samples = []
    for path, image in _located(file, list(images.values())).items():
        objects = tuple(
            replace(x, relative=True, area=None) if relative else x for x in image.objects
        )
        sample = replace(file_sample(path), objects=objects if labelled else None, classes=classes)
        samples.append(sample if relative else replace(sample, labelled_size=partial(_size, image)))
    return samples


def _id(value: object) -> str:
    """Tools write 7, 7.0 and "7" in one file."""
    return str(value).removesuffix(".0")


def _by_id(file: Path, kind: str, items: Sequence[tuple[Any, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for entry, item in items:
        if (earlier := found.setdefault(key := _id(entry["id"]), item)) != item:
            one, other = (getattr(each, "written", each) for each in (earlier, item))
            raise EdgeCNNError(
                f"'{file}' gives the id {key} to two {kind}, '{one}' and '{other}', so its "
                "annotations could belong to either. If files were merged, give each its own ids."
            )
    return found


def _image(entry: dict[str, Any]) -> _Image:
    if not isinstance(name := entry["file_name"], str) or not name.strip():
        raise ValueError(f"the image with the id {entry['id']} has no `file_name`")
    return _Image(name.strip(), stated_size(entry.get("width"), entry.get("height")))


def _size(image: _Image) -> Size | None:
    runs = (x.outline["size"] for x in image.objects if isinstance(x.outline, dict))
    return image.size or next(((width, height) for height, width in runs), None)


def _object(entry: dict[str, Any], names: Mapping[str, str]) -> Annotation | None:
    """None if it has no place in the image."""
    outline = _outline(entry.get("segmentation"))
    keypoints = tuple(map(tuple, _numbers(entry.get("keypoints") or (), 3)))
    given = np.ravel(_numbers(entry.get("bbox") or (), 1)).tolist()
    if len(given) not in (0, 4):
        raise ValueError(f"`bbox` has {len(given)} numbers, and not x, y, width and height")
    if not (box := given if any(given) else _extent(outline, keypoints)):
        return None
    x, y, width, height = box
    (x1, x2), (y1, y2) = sorted((x, x + width)), sorted((y, y + height))  # if dragged leftwards
    crowd = bool(int(entry.get("iscrowd") or 0))
    return Annotation(
        names[_id(entry["category_id"])],
        (x1, y1, x2, y2),
        difficult=crowd,
        crowd=crowd,
        area=abs(float(entry.get("area") or width * height)),
        outline=outline,
        keypoints=keypoints,
    )


def _extent(outline: Outline | None, keypoints: Sequence[Sequence[float]]) -> list[float]:
    if isinstance(outline, dict):
        return box if any(box := run_lengths.extent(outline)) else []
    placed = [point[:2] for point in keypoints if point[2] > 0]
    points = np.concatenate(outline).reshape(-1, 2) if outline else np.array(placed)
    return [*points.min(0).tolist(), *np.ptp(points, 0).tolist()] if len(points) else []


def _numbers(values: Any, width: int) -> list[Any]:
    rows = np.array(values, float).reshape(-1, width)
    if not np.isfinite(rows).all():
        raise ValueError("a coordinate is not a number")
    return list(rows.tolist())


def _outline(given: Any) -> Outline | None:
    if isinstance(given, dict):
        height, width = map(int, given["size"])
        if not isinstance(counts := given["counts"], str) and sum(counts) != height * width:
            raise ValueError(f"the run lengths do not add up to {width}×{height} pixels")
        return {"size": [height, width], "counts": counts}
    if given and not isinstance(given[0], list):  # one polygon, without the list around it
        given = [given]
    polygons = (np.ravel(_numbers(polygon, 2)).tolist() for polygon in given or ())
    return [polygon for polygon in polygons if len(polygon) >= 6] or None


def _located(file: Path, images: Sequence[_Image]) -> dict[Path, _Image]:
    """An image that is listed twice counts once, if the two agree."""
    (own, shared), found = _image_folders(file, images), dict[Path, _Image]()
    for image in images:
        if (path := next(_places(image.written, own, shared), None)) is None:
            raise EdgeCNNError(
                f"'{file}' names the image '{image.written}', which is not beside it. Put the "
                "images in its folder, or in one called `images` beside it or beside its folder."
            )
        if (earlier := found.setdefault(path, image)) is image:
            continue
        unlike = Counter(map(repr, earlier.objects)) != Counter(map(repr, image.objects))
        if earlier != image or (unlike and earlier.objects and image.objects):
            raise EdgeCNNError(
                f"'{file}' has two entries that lead to '{path}', and they differ: "
                f"'{earlier.written}' and '{image.written}'. Give each image one entry, and keep "
                "images of the same name in their own folders."
            )
        found[path] = earlier if earlier.objects else image
    return found


def _image_folders(file: Path, images: Sequence[_Image]) -> tuple[list[Path], list[Path]]:
    """Where COCO itself and the usual labelling tools put the images: the split's own folders,
    and those that all splits share."""
    here = file.absolute().parent
    inner = ("images", "data", "JPEGImages", "")
    shared = [
        folder for base in (here, here.parent) for x in inner if (folder := base / x).is_dir()
    ]
    split = split_in(file.stem) or re.split("[_.]", file.stem)[-1]
    own = [folder / split for folder in shared if (folder / split).is_dir()]
    if kind := kind_of(split):
        near = [x for x in shared if x.is_relative_to(here) or here.name.lower() == "annotations"]
        others = (folder for base in near for folder in sub_folders(base))
        own += [x for x in others if is_split_name(x.name) and kind_of(x.name) == kind]
    for folder in own:
        places = [x for x in (folder / "images", folder / "data", folder) if x.is_dir()]
        if any(next(_places(image.written, places, ()), None) for image in images):
            return places, shared
    return [], shared


def _places(written: str, own: Sequence[Path], shared: Sequence[Path]) -> Iterator[Path]:
    """The name may be another machine's path, or Label Studio's URL. Its longest end is first.
    Splits often number their images alike, so a bare name stays in the split's own folder."""
    for name in spellings(written.rpartition("?d=")[2]):
        path = PureWindowsPath(name)
        for start in range(bool(path.anchor), len(path.parts)):
            end = path.parts[start:]
            folders = own if own and len(end) == 1 else (*own, *shared)
            yield from filter(isfile, (folder.joinpath(*end) for folder in folders))
