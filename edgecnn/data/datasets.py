"""Recognising a data set from its folder or its file, and choosing a split of it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgecnn.core.errors import EdgeCNNError, UsageError, first_few, option, unknown
from edgecnn.core.files import as_text, existing
from edgecnn.core.video import Video
from edgecnn.data.folders import check_folder, entries, holds_images, image_files, sub_folders
from edgecnn.data.labels import all_named
from edgecnn.data.layouts import coco, data_yaml, idx, listing, masks, voc, yolo
from edgecnn.data.samples import Sample, Splits, file_sample
from edgecnn.data.splits import (
    HELD_OUT_NAMES,
    TRAINING_NAMES,
    are_splits,
    is_split_name,
    kind_of,
    splits_inside,
)
from edgecnn.data.videos import read_video

log = logging.getLogger(__name__)

_MOST_FOR_CALIBRATION = 500


@dataclass(frozen=True)
class DataSet:
    """`doubtful` are the sub-folders that were taken for classes, and could as well be splits."""

    root: Path
    splits: Splits
    doubtful: Sequence[str] = ()

    def choose(self, split: str | None, usual: Sequence[str]) -> str:
        """`split`, or else the first of `usual` that there is, or else the only one."""
        if split is None:
            if (name := self.first_of(usual)) is not None:
                return name
            if len(self.splits) == 1:
                return next(iter(self.splits))
            raise UsageError(
                f"'{self.root}' has the splits {', '.join(self.splits)}. Pick one with "
                f"{option('split')}."
            )
        if "" in self.splits:
            raise UsageError(
                f"'{self.root}' has no split '{split}', or any other. Drop {option('split')}."
            )
        wanted = {"t10k": "test"}.get(split, split).removesuffix(".txt")
        for name in (split, *self.splits):
            if name in self.splits and (name == split or name.lower() == wanted.lower()):
                return name
        raise unknown("split", split, self.splits)

    def first_of(self, usual: Sequence[str]) -> str | None:
        plainest_last = sorted(self.splits, key=lambda name: (is_split_name(name), -len(name)))
        by_kind = {kind_of(name): name for name in plainest_last}
        return next((by_kind[kind] for kind in usual if kind in by_kind), None)

    def labelled(self, split: str, classes: Sequence[str] | None = None) -> list[Sample]:
        """`classes` are those of a model, which can settle a doubt."""
        if self.doubtful and not all_named(self.doubtful, classes or ()):
            raise UsageError(
                f"'{self.root}' is ambiguous: its folders {first_few(self.doubtful)} may be splits "
                f"or classes. If they are splits, pick one with {option('split')}. If they are "
                "classes, name them in a labels.txt beside them, one on each line."
            )
        samples = self.splits[split]()
        if not samples:
            raise EdgeCNNError(f"The split '{split}' of '{self.root}' is empty. Pick another.")
        for sample in samples:
            if sample.label is None and sample.objects is None and sample.mask is None:
                raise EdgeCNNError(
                    f"'{sample.name}' has no label. Put the images in one sub-folder per class, "
                    "list them in labels.txt as lines of `file label`, or add their boxes as "
                    "PASCAL VOC, YOLO or COCO files."
                )
        return samples


def open_data(folder: str | Path, split: str | None = None, by_pixel: bool = False) -> DataSet:
    """`split` may name a list or a sub-folder that would not be taken for a split by itself.
    With `by_pixel`, masks come before any other labels that the folder has."""
    root = existing(folder, "data folder")
    if root.is_file() and root.suffix.lower() in yolo.YAML:
        return DataSet(root, data_yaml.read(root))
    if root.is_file() and root.suffix.lower() == ".json":
        return DataSet(root, {"": partial(coco.read, root)})
    if root.is_file() and root.suffix.lower() in listing.SUFFIXES:
        return DataSet(root, {"": partial(listing.read_list, root)})
    check_folder(root)
    found = DataSet(root, splits) if by_pixel and (splits := masks.find(root)) else _data_set(root)
    if split and split not in found.splits:
        named = {entry.name: entry for entry in entries(root)}
        lists = filter(None, (named.get(f"{split}{suffix}") for suffix in listing.SUFFIXES))
        if (file := next(lists, None)) and not _annotated(root):
            return DataSet(root, {split: partial(listing.read_list, file)})
        if split in named and named[split].is_dir():
            return DataSet(root, {split: partial(_whole, named[split])})
    return found


def read_images(folder: str | Path) -> list[Sample]:
    """Every image file in `folder` and below, in a fixed order, without labels."""
    return [file_sample(file) for file in image_files(existing(folder, "image folder"))]


def read_labelled(folder: str | Path, split: str | None = None) -> list[Sample]:
    """The samples to score a model on: by default the test split, or else the validation one."""
    data = open_data(folder, split)
    return data.labelled(data.choose(split, HELD_OUT_NAMES))


def read_calibration(folder: str | Path, split: str | None = None) -> list[Sample]:
    """All of a plain folder. Of a data set with splits, an even spread of its training images."""
    if video := Video.named(str(folder)):
        return read_video(video)
    data = open_data(existing(folder, "image folder"), split)
    if split is None and "" in data.splits and data.root.is_dir() and not masks.find(data.root):
        return read_images(folder)
    name = data.choose(split, ("calibration", *TRAINING_NAMES))
    samples = data.splits[name]()
    count = min(len(samples), _MOST_FOR_CALIBRATION)
    if not count:
        raise EdgeCNNError(f"The split '{name}' of '{folder}' is empty. Pick another.")
    part = f" of the split '{name}'" if name else ""
    log.info("Calibrating with %d of the %d images%s.", count, len(samples), part)
    return [samples[index * len(samples) // count] for index in range(count)]


def _data_set(root: Path) -> DataSet:
    if splits := _annotated(root) or listing.find(root):
        return DataSet(root, splits)
    folders = sub_folders(root)
    classes: Splits = {"": partial(_class_folders, root)}
    if names := splits_inside(folders):
        return DataSet(root, {name: partial(_class_folders, root, name) for name in names})
    if all_named([folder.name for folder in folders], listing.class_list(root)):
        return DataSet(root, classes)
    verdict = are_splits(root, folders)
    if verdict is None and any(_annotated(each) or listing.find(each) for each in folders):
        verdict = True
    if verdict:
        return DataSet(root, {folder.name: partial(_whole, folder) for folder in folders})
    if len(folders) == 1 and not holds_images(root):
        # As in VOCdevkit/VOC2007 and MNIST/raw, or where an archive was unpacked into a folder.
        [only], inner = folders, _data_set(folders[0])
        repeats = only.name == root.absolute().name and not holds_images(only)
        if repeats or "" not in inner.splits or _annotated(only) or listing.find(only):
            return DataSet(root, inner.splits, inner.doubtful)
    return DataSet(root, classes, [folder.name for folder in folders] if verdict is None else ())


def _annotated(root: Path) -> Splits | None:
    return next(filter(None, (each.find(root) for each in (idx, voc, yolo, coco, masks))), None)


def _whole(root: Path) -> list[Sample]:
    return [sample for read in _data_set(root).splits.values() for sample in read()]


def _class_folders(root: Path, split: str | None = None) -> list[Sample]:
    """`split` names the sub-folder to take of each class."""
    paths = ((file, file.relative_to(root).parts) for file in image_files(root))
    return [
        file_sample(file, as_text(parts[0]) if len(parts) > 1 else None)
        for file, parts in paths
        if split is None or parts[1:2] == (split,)
    ]
