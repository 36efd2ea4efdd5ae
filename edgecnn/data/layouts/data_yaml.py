"""Ultralytics' data.yaml, which says where each split's images are. Its `download` is never run."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from os.path import exists, isfile
from pathlib import Path, PureWindowsPath
from typing import NoReturn
from urllib.parse import quote

from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.images import is_image
from edgecnn.data.folders import files_below, image_files, lines, spellings
from edgecnn.data.layouts import yolo
from edgecnn.data.samples import Sample, Splits
from edgecnn.data.splits import is_split_name

_KEYS = ("train", "val", "valid", "validation", "test")
_NOTHING = ("", "null", "~", "None")


def read(file: Path) -> tuple[Splits, list[str]]:
    """Its splits, and those of them whose images are not there."""
    document, here = yolo.read_yaml(file), file.absolute().parent
    description, root = yolo.described(file, document), str(document.get("path") or "")
    written = {
        name: list(map(str, given)) if isinstance(given, list) else [str(given)]
        for name in _KEYS
        if (given := document.get(name) or "") not in _NOTHING
    }
    if not written:
        raise EdgeCNNError(f"'{file}' names no images. Add `train`, `val` or `test` with a folder.")
    paths = list(dict.fromkeys(text for texts in written.values() for text in texts))
    near = [here, here.parent / "datasets", here.parent]
    ends = range(len(PureWindowsPath(root).parts) or 1)
    bases = [*filter(exists, (_below(base, root, cut) for cut in ends for base in near)), here]
    # One folder for all the splits: the next may hold another data set with the same layout.
    base = next((base for base in bases if _places(paths, base)), bases[0])
    places = _places(paths, base)
    splits: Splits = {}
    absent = []
    for name, texts in written.items():
        if missing := [text for text in texts if text not in places]:
            splits[name] = partial(_missing, f"'{file}', `{name}`", missing[0], base)
        else:
            splits[name] = partial(_samples, [places[text] for text in texts], base, description)
        if all(text not in places or _is_empty(places[text]) for text in texts):
            absent.append(name)
    return splits, absent


def _below(base: Path, text: str, cut: int = 0) -> Path:
    """The path from `base`, without its first `cut` parts."""
    path = PureWindowsPath(text)
    if cut:
        return base.joinpath(*path.parts[cut:])
    return base / Path(*(Path.home() if x == "~" else x for x in Path(path.as_posix()).parts))


def _places(paths: Sequence[str], base: Path) -> dict[str, Path]:
    """Of those that are there. Roboflow starts each with a stray `..`, and then none may lead to
    a folder above, which would be another data set's."""
    upward = [text for text in paths if PureWindowsPath(text).parts[:1] == ("..",)]
    stray = any(map(exists, (_below(base, text, 1) for text in upward)))
    found = {}
    for text in paths:
        whole = [] if stray and text in upward else [_below(base, text)]
        if place := next(filter(exists, (*whole, *_ends(text, base, paths))), None):
            found[text] = place
    return found


def _ends(text: str, base: Path, others: Sequence[str] = ()) -> Iterator[Path]:
    """The path may be another machine's, so its start may go. What tells it from the other splits
    must stay: `test/images` is not `images`."""
    parts = PureWindowsPath(text).parts
    rivals = [rival for other in others if (rival := PureWindowsPath(other).parts) != parts]
    named = [at for at, part in enumerate(parts) if is_split_name(Path(part).stem)]
    last = named[-1] if named and named[-1] >= len(parts) - 2 - is_image(text) else None
    for cut in range(1, len(parts)):
        start, end = parts[:cut], parts[cut:]
        if last is not None and cut > last and start[-1] != base.name:
            continue
        shared = all(rival[:cut] == start for rival in rivals)
        unique = last is not None and all(rival[-len(end) :] != end for rival in rivals)
        if shared or unique or start[-1] in (base.name, ".."):
            yield base.joinpath(*end)


def _is_empty(place: Path) -> bool:
    return place.is_dir() and not any(map(is_image, files_below(place)))


def _missing(where: str, text: str, base: Path) -> NoReturn:
    raise EdgeCNNError(f"{where}: there is no '{text}' in '{base}'. Correct it, or `path`.")


def _samples(places: Sequence[Path], base: Path, description: yolo.Description) -> list[Sample]:
    images = []
    for place in places:
        images += image_files(place) if place.is_dir() else _listed(place, [place.parent, base])
    return yolo.labelled([(image, _labels(image)) for image in dict.fromkeys(images)], description)


def _listed(file: Path, bases: Sequence[Path]) -> list[Path]:
    images = []
    for where, line in lines(file, "image list", lambda x: any(isfile(y / x) for y in bases)):
        names = spellings(line)
        whole = (_below(base, name) for name in names for base in bases)
        ends = (end for name in names for base in bases for end in _ends(name, base))
        image = next(filter(exists, chain(whole, ends)), None) or _missing(where, line, bases[0])
        if image.is_dir():
            raise EdgeCNNError(f"{where}: '{image}' is a folder. Name one image on each line.")
        images.append(image)
    return images


def _labels(image: Path) -> Path | None:
    """With the last `images` in its path changed to `labels`, or else beside it."""
    text = image.with_suffix(".txt")
    above = (folder for folder in text.parents if folder.name == "images")
    places = [*(folder.with_name("labels") / text.relative_to(folder) for folder in above), text]
    names = (*spellings(text.name), quote(text.name, errors="surrogateescape"))
    return next(filter(isfile, (x.with_name(name) for x in places for name in names)), None)
