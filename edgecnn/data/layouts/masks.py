"""An image of classes for each photo: in a folder such as `masks` beside `images`, in VOC's
`SegmentationClass`, or beside the photo as `a_mask.png`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, first_few
from edgecnn.core.images import UNREADABLE, Orientation, is_image, opened_image, stored_shape
from edgecnn.data.folders import (
    child,
    files_below,
    holds_images,
    image_files,
    lines,
    name_key,
    sub_folders,
)
from edgecnn.data.samples import Sample, Size, Splits, file_sample
from edgecnn.data.splits import is_split_name

_IMAGE_FOLDERS = ("jpegimages", "images", "image", "imgs", "img")
_MASK_FOLDERS = ("segmentationclass", "masks", "mask", "segmentations", "ground_truth", "gt")
_LABEL_FOLDERS = ("annotations", "labels", "label")  # which may as well hold labels of other kinds
_SPLIT_FOLDER = re.compile(r"(.+?)[ _-]?(masks?|labels?|annot|annotations|gt)", re.I)
_MASK_WORDS = "masks?|segmentation|segmap|seg|gt|ground_?truth|labels?"
_OTHER_WORDS = "annotations?|anno|lab|label(train)?ids|gtfine|trimap|matte|binary|bin|class|[lmp]"
_PHOTO_WORDS = "images?|img|rgb|sat|leftimg8bit"
_SERIAL = re.compile(r"(?<=_mask)_\d+$")  # of a photo's second mask
_JPEG = (".jpg", ".jpeg")


def _affix(words: str) -> re.Pattern[str]:
    return re.compile(rf"^({words})[ _.-]|([ _.-]({words}))+$|(?<=\d)mask$", re.I)


_MASK_AFFIX = _affix(_MASK_WORDS)
_ANY_MASK_AFFIX = _affix(f"{_MASK_WORDS}|{_OTHER_WORDS}")
_PHOTO_AFFIX = _affix(_PHOTO_WORDS)

Pairs = dict[Path, list[Path]]  # each photo, with the masks that could be its own


def find(root: Path) -> Splits | None:
    folders = {folder.name.lower(): folder for folder in sub_folders(root)}
    images = next(filter(None, map(folders.get, _IMAGE_FOLDERS)), None)
    if images is None and folders and holds_images(root):
        images = root
    for name in (*_MASK_FOLDERS, *_LABEL_FOLDERS):
        if images and (masks := folders.get(name)):
            sure = name in _MASK_FOLDERS and images != root
            samples = _paired(images, masks, sure)
            if samples:
                return _splits(root, images, samples)
    return _split_folders(folders)


def find_beside(root: Path) -> Splits | None:
    """Where the masks lie among the photos, whose folders may as well be a classifier's classes."""
    files = _pictures(root)
    masks = _among(files)
    if not masks:
        return None
    pairs = _matched([x for x in files if x not in masks], root, masks, root)
    return _splits(root, child(root, "images") or root, _samples(pairs, masks))


def photos(root: Path) -> list[Path]:
    """Every image in `root` and below, but for any masks among them."""
    masks = _among(files := image_files(root))
    return [file for file in files if file not in masks]


def _pictures(folder: Path) -> list[Path]:
    return list(filter(is_image, files_below(folder)))


def _among(files: Sequence[Path]) -> set[Path]:
    """Names alone do not tell: `a_mask.png` beside `a.png` could show a face with a mask on."""
    marked = {x for x in files if _MASK_AFFIX.search(_SERIAL.sub("", x.stem))}
    others = {(x.parent, _core(x, _PHOTO_AFFIX)) for x in files if x not in marked}
    paired = sorted(x for x in marked if (x.parent, _core(x, _MASK_AFFIX)) in others)
    folders = {mask.parent for mask in paired} if paired and _is_flat(paired[0]) else set()
    return {mask for mask in marked if mask.parent in folders}


def _is_flat(file: Path) -> bool:
    """Whether it has the few colours of a mask."""
    try:
        with opened_image(file) as image:
            values = np.asarray(image.convert("RGB"))
    except UNREADABLE:
        return False
    if file.suffix.lower() in _JPEG:
        return _is_black_and_white(values)
    return bool((values[:, 1:] == values[:, :-1]).all(2).mean() > 0.5)


def _is_black_and_white(values: Array) -> bool:
    return bool(np.mean((values < 32) | (values > 223)) > 0.95)


def _split_folders(folders: Mapping[str, Path]) -> Splits | None:
    """As `train_masks` beside `train` or `train_images`."""
    splits: Splits = {}
    for name, masks in folders.items():
        if (match := _SPLIT_FOLDER.fullmatch(name)) and is_split_name(split := match[1]):
            usual = (split + end for end in ("_images", "-images", "_imgs", ""))
            images = next(filter(None, map(folders.get, usual)), None)
            if images and (samples := _paired(images, masks, match[2].startswith("mask"))):
                splits[split] = samples.copy
    return splits or None


def _paired(images: Path, folder: Path, sure: bool) -> list[Sample]:
    """Unless the folder's name makes it `sure` to hold masks, it may hold plots or previews."""
    masks = [file for file in _pictures(folder) if sure or file.suffix.lower() not in _JPEG]
    if not masks:
        return []
    files = [file for file in image_files(images) if not file.is_relative_to(folder)]
    pairs = _matched(files, images, masks, folder)
    return _samples(pairs, masks) if sure or any(pairs.values()) else []


def _core(file: Path, affix: re.Pattern[str]) -> str:
    """The name that a photo and its mask share. Some tools keep the photo's suffix in it."""
    name = affix.sub("", _SERIAL.sub("", name_key(file.stem)))
    return Path(name).stem if is_image(name) else name


def _matched(files: Sequence[Path], images: Path, found: Iterable[Path], masks: Path) -> Pairs:
    """By the same name, or else by the name without a word such as `_mask`. A sub-folder counts
    only if the photos have it too."""
    places = {file: file.relative_to(images).parts[:-1] for file in files}
    known = {name for place in places.values() for name in place}
    same, similar = defaultdict(list), defaultdict(list)
    for mask in sorted(found):
        place = tuple(x for x in mask.relative_to(masks).parts[:-1] if x in known)
        same[place, name_key(mask.stem)].append(mask)
        similar[place, _core(mask, _ANY_MASK_AFFIX)].append(mask)
    pairs = {file: same.get((place, name_key(file.stem)), []) for file, place in places.items()}
    taken = {mask for own in pairs.values() for mask in own}
    for file, place in places.items():
        for name in (name_key(file.stem), _core(file, _PHOTO_AFFIX)):
            pairs[file] = pairs[file] or [x for x in similar[place, name] if x not in taken]
    return pairs


def _samples(pairs: Pairs, masks: Iterable[Path]) -> list[Sample]:
    """A fault in the pairing is raised only when a mask is wanted, which calibration never does."""
    spare = sorted(set(masks).difference(*pairs.values()))
    samples = []
    for file, found in pairs.items():
        own = [mask for mask in found if mask.suffix.lower() == ".png"] or found
        if len(own) == 1:
            mask, size = partial(_classes, own[0]), partial(_size, own[0])
            samples.append(replace(file_sample(file), mask=mask, labelled_size=size))
        elif own or spare:
            refuse = partial(_unpaired, file, own, spare)
            samples.append(replace(file_sample(file), mask=refuse, labelled_size=refuse))
        else:
            samples.append(file_sample(file))
    return samples


def _unpaired(file: Path, own: Sequence[Path], spare: Sequence[Path]) -> NoReturn:
    if own:
        named = first_few([f"'{mask}'" for mask in own])
        raise EdgeCNNError(f"'{file}' has {len(own)} masks: {named}. Keep one, with every class.")
    raise EdgeCNNError(
        f"'{file}' has no mask, and the mask '{spare[0]}' has no image. Name each mask after its "
        f"image, as in '{file.stem}.png' or '{file.stem}_mask.png'."
    )


def _splits(root: Path, images: Path, samples: Sequence[Sample]) -> Splits:
    paths = {Path(os.path.relpath(sample.name, images)): sample for sample in samples}
    if lists := child(root, "imagesets", "segmentation"):
        named = {path.with_suffix(""): sample for path, sample in paths.items() if sample.mask}
        return {file.stem: partial(_listed, file, named) for file in files_below(lists, ".txt")}
    parts: dict[str, list[Sample]] = {}
    for path, sample in paths.items():
        split = len(path.parts) > 1 and is_split_name(path.parts[0])
        parts.setdefault(path.parts[0] if split else "", []).append(sample)
    masked = {name: part for name, part in parts.items() if any(x.mask for x in part)}
    return {name: part.copy for name, part in (masked or parts).items()}


def _listed(listing: Path, samples: dict[Path, Sample]) -> list[Sample]:
    chosen = {}
    for where, line in lines(listing, "image list", lambda line: Path(line) in samples):
        key = Path(line.replace("\\", "/"))
        if key not in samples and is_image(key):
            key = key.with_suffix("")
        if key not in samples:
            raise EdgeCNNError(f"{where}: '{line}' lacks its image or its mask. Remove the line.")
        chosen[key] = samples[key]
    return list(chosen.values())


def _size(file: Path) -> Size | None:
    shape = stored_shape(file)
    return shape[1].size(shape[0]) if shape else None


def _classes(file: Path) -> Array:
    """A palette's indices are the classes, whatever its colours."""
    try:
        with opened_image(file) as image:
            values = np.asarray(image if image.mode != "LA" else image.convert("L"), np.int32)
            values = Orientation.of(image).pixels(values)
    except UNREADABLE as error:
        raise EdgeCNNError(f"Cannot read the mask '{file}' ({error}). Save it again.") from error
    if file.suffix.lower() in _JPEG:
        if not _is_black_and_white(values) or 0 < values.max() < 128:
            raise EdgeCNNError(
                f"The mask '{file}' is a JPEG, which blurs any classes but black and white. Save "
                "the masks as PNG."
            )
        values = np.where(values < 128, np.int32(0), np.int32(255))
    elif values.ndim == 3 and (values[..., :3] != values[..., :1]).any():
        raise EdgeCNNError(
            f"The mask '{file}' is in colours. Save it with each pixel's class as its grey level, "
            "or as its index in a palette."
        )
    return values[..., 0] if values.ndim == 3 else values
