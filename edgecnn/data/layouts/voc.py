"""PASCAL VOC: an XML file per image, in `Annotations` or beside it, and lists in `ImageSets`."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from edgecnn.core.arrays import Box
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.images import is_image
from edgecnn.data.folders import child, entries, files_below, image_files, lines, name_key
from edgecnn.data.samples import Annotation, Sample, Splits, file_sample, stated_size

_TRUTH = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def find(root: Path) -> Splits | None:
    folder = child(root, "annotations")
    if folder is None:
        stems = {name_key(entry.stem) for entry in entries(root) if is_image(entry)}
        files = [entry for entry in entries(root) if entry.suffix.lower() == ".xml"]
        files = files if any(name_key(file.stem) in stems for file in files) else []
    else:
        files = list(files_below(folder, ".xml"))
    if not files:
        return None
    main = child(root, "imagesets", "main")
    lists = {file.stem: file for file in files_below(main, ".txt")} if main else {}
    # Lists such as cat_train.txt are for VOC's classification task.
    wanted = [name for name in lists if "_" not in name or name.rpartition("_")[2] not in lists]
    splits: Splits = {name: partial(_listed, root, files, lists[name]) for name in wanted}
    return splits or {"": partial(_read, root, files, whole=True)}


def from_inclusive(x1: float, y1: float, x2: float, y2: float) -> Box:
    """VOC names a box's first and last pixels, counting from 1. This gives its edges."""
    return (min(x1, x2) - 1, min(y1, y2) - 1, max(x1, x2), max(y1, y2))


def _listed(root: Path, files: list[Path], listing: Path) -> list[Sample]:
    by_stem, chosen = {file.stem: file for file in files}, []

    def named(line: str) -> Path | None:
        return by_stem.get(line) or by_stem.get(PureWindowsPath(line).stem)

    for where, line in lines(listing, "image list", lambda x: x[:2] != "# " and named(x)):
        if (file := named(line)) is None:
            raise EdgeCNNError(f"{where}: there is no '{line}.xml'. Add it, or remove the line.")
        chosen.append(file)
    return _read(root, list(dict.fromkeys(chosen)))


def _read(root: Path, files: list[Path], whole: bool = False) -> list[Sample]:
    folder = child(root, "jpegimages") or child(root, "images") or root
    images: dict[str, list[Path]] = {}
    for image in image_files(folder):
        images.setdefault(name_key(image.stem), []).append(image)
    samples = [_sample(file, images, folder) for file in files]
    if not whole:
        return samples
    taken = {sample.name for sample in samples}
    bare = (image for same in images.values() for image in same if str(image) not in taken)
    return [*samples, *map(file_sample, bare)]


def _sample(file: Path, images: dict[str, list[Path]], folder: Path) -> Sample:
    try:
        document = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise EdgeCNNError(f"'{file}' is not valid XML ({error}). Save it again.") from error
    if document.tag.rpartition("}")[2].lower() != "annotation":
        raise EdgeCNNError(f"'{file}' is not a VOC <annotation>. Export the labels as PASCAL VOC.")
    # Files get renamed in pairs, so the name inside is only the second choice.
    named = PureWindowsPath(_text(document, "filename"))
    found = images.get(name_key(file.stem)) or images.get(name_key(named.stem), [])
    if len(found) > 1:
        found = [image for image in found if image.parent.name == file.parent.name] or found
        found = [image for image in found if image.name == named.name] or found
    if len(found) != 1:
        raise EdgeCNNError(
            f"'{file}' needs one image called '{file.stem}' in '{folder}', but there are "
            f"{len(found)}. Give each image and its XML file the same name."
        )
    objects = tuple(_object(file, element) for element in document.findall("{*}object"))
    sides = (_text(document, f"size/{{*}}{side}") for side in ("width", "height"))
    size = partial(stated_size, *sides)
    return replace(file_sample(found[0]), objects=objects, labelled_size=size)


def _object(file: Path, element: ElementTree.Element) -> Annotation:
    """Only the object's own children are read, and not those of its <part> elements."""
    label, difficult = _text(element, "name"), _text(element, "difficult")
    if not label:
        raise EdgeCNNError(f"'{file}' has an object with no <name>. Name it, or remove it.")
    if difficult.lower() not in _TRUTH:
        raise EdgeCNNError(f"'{file}': <difficult> must be 0 or 1, not '{difficult}'.")
    corners = []
    for tag in ("xmin", "ymin", "xmax", "ymax"):
        text = _text(element, f"bndbox/{{*}}{tag}")
        corners.append(_number(text))
        if not math.isfinite(corners[-1]):
            raise EdgeCNNError(
                f"'{file}': the <{tag}> of a '{label}' must be a number such as 12.5, not '{text}'."
            )
    return Annotation(label, from_inclusive(*corners), _TRUTH[difficult.lower()])


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext("{*}" + path, "").strip()


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
