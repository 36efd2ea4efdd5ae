"""Ultralytics' data.yaml, which says where each split's images are. Its `download` is never run."""

from collections.abc import Iterator, Sequence
from functools import partial
from os.path import exists, isfile
from pathlib import Path, PureWindowsPath

from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.folders import image_files, lines
from edgecnn.data.layouts import yolo
from edgecnn.data.samples import Sample, Splits

_NOTHING = ("", "null", "~", "None")


def read(file: Path) -> Splits:
    document, here = yolo.read_yaml(file), file.absolute().parent
    description, root = yolo.described(file, document), str(document.get("path") or "")
    bases = [*_places(root, [here, here.parent / "datasets", here.parent]), here]
    splits: Splits = {}
    for name in ("train", "val", "test"):
        if (given := document.get(name, "")) not in _NOTHING:
            paths = given if isinstance(given, list) else [given]
            splits[name] = partial(_samples, f"'{file}', `{name}`", paths, bases, description)
    if not splits:
        raise EdgeCNNError(f"'{file}' names no images. Add `train`, `val` or `test` with a folder.")
    return splits


def _places(text: str, bases: Sequence[Path]) -> Iterator[Path]:
    """Best first. The path may be another machine's, and Roboflow starts it with a stray `..`."""
    path = PureWindowsPath(text)
    whole = [
        base / Path(*(Path.home() if x == "~" else x for x in Path(path.as_posix()).parts))
        for base in bases
    ]
    ends = [base.joinpath(*path.parts[n:]) for n in range(1, len(path.parts)) for base in bases]
    return filter(exists, (*whole, *ends))


def _found(where: str, text: object, bases: Sequence[Path]) -> Path:
    for place in _places(str(text), bases):
        return place
    raise EdgeCNNError(f"{where}: there is no '{text}' in '{bases[0]}'. Correct it, or `path`.")


def _samples(
    where: str, paths: Sequence[object], bases: Sequence[Path], description: yolo.Description
) -> list[Sample]:
    images = []
    for place in (_found(where, path, bases) for path in paths):
        if place.is_dir():
            images += image_files(place)
        else:
            images += _listed(place, [place.parent, *bases])
    return yolo.labelled([(image, _labels(image)) for image in dict.fromkeys(images)], description)


def _listed(file: Path, bases: Sequence[Path]) -> list[Path]:
    rows = lines(file, "image list", lambda line: any(isfile(base / line) for base in bases))
    images = [(where, _found(where, line, bases)) for where, line in rows]
    for where, image in images:
        if image.is_dir():
            raise EdgeCNNError(f"{where}: '{image}' is a folder. Name one image on each line.")
    return [image for _, image in images]


def _labels(image: Path) -> Path | None:
    """With the last `images` in its path changed to `labels`, or else beside it."""
    text = image.with_suffix(".txt")
    above = (folder for folder in text.parents if folder.name == "images")
    places = [*(folder.with_name("labels") / text.relative_to(folder) for folder in above), text]
    return next(filter(Path.is_file, places), None)
