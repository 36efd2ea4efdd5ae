"""Recognising a data set from its folder or its file, and choosing a split of it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgecnn.core.errors import EdgeCNNError, UsageError, option, unknown
from edgecnn.core.files import existing
from edgecnn.core.video import Video
from edgecnn.data.folders import SUFFIXES, check_folder, entries, image_files
from edgecnn.data.layouts import coco, data_yaml, idx, listing, masks, voc, yolo
from edgecnn.data.samples import (
    HELD_OUT_NAMES,
    TRAINING_NAMES,
    Sample,
    Splits,
    file_sample,
    is_split_name,
)
from edgecnn.data.videos import read_video

log = logging.getLogger(__name__)

_MOST_FOR_CALIBRATION = 500


@dataclass(frozen=True)
class DataSet:
    root: Path
    splits: Splits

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
        by_kind = {name.lower().rstrip("0123456789"): name for name in self.splits}
        return next((by_kind[kind] for kind in usual if kind in by_kind), None)

    def labelled(self, split: str) -> list[Sample]:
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
    check_folder(root)
    splits = (by_pixel and masks.find(root)) or _splits(root)
    if split and split not in splits:
        named = {entry.name: entry for entry in entries(root)}
        if (file := named.get(f"{split}.txt")) and not _annotated(root):
            splits = {split: partial(listing.read_list, file)}
        elif split in named and named[split].is_dir():
            splits = {split: partial(_whole, named[split])}
    return DataSet(root, splits)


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


def _splits(root: Path) -> Splits:
    if splits := _annotated(root) or listing.find(root):
        return splits
    folders = [entry for entry in entries(root) if entry.is_dir()]
    usual = [folder for folder in folders if is_split_name(folder.name)]
    # One such name among others is a class: trains are things to photograph too.
    if len(usual) > 1 or (usual and usual == folders and not _holds_images(root)):
        return {folder.name: partial(_whole, folder) for folder in folders}
    if len(folders) == 1 and not _holds_images(root) and (splits := _annotated(folders[0])):
        return splits  # as in VOCdevkit/VOC2007 and MNIST/raw
    return {"": partial(_class_folders, root)}


def _annotated(root: Path) -> Splits | None:
    return next(filter(None, (each.find(root) for each in (idx, voc, yolo, coco, masks))), None)


def _whole(root: Path) -> list[Sample]:
    return [sample for read in _splits(root).values() for sample in read()]


def _holds_images(folder: Path) -> bool:
    return any(entry.suffix.lower() in SUFFIXES for entry in entries(folder))


def _class_folders(root: Path) -> list[Sample]:
    return [
        file_sample(file, None if file.parent == root else file.relative_to(root).parts[0])
        for file in image_files(root)
    ]
