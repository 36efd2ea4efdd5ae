"""A PNG of classes for each image: in `masks` beside `images`, or in VOC's `SegmentationClass`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.images import opened_image
from edgecnn.data.folders import child, files_below, image_files, lines
from edgecnn.data.samples import Sample, Splits, file_sample
from edgecnn.data.splits import is_split_name

_FOLDERS = ("segmentationclass", "masks", "annotations", "labels")


def find(root: Path) -> Splits | None:
    images = child(root, "jpegimages") or child(root, "images")
    folders = filter(None, (child(root, name) for name in _FOLDERS))
    masks = next((folder for folder in folders if any(files_below(folder, ".png"))), None)
    if images is None or masks is None:
        return None
    found = {file.relative_to(masks).with_suffix(""): file for file in files_below(masks, ".png")}
    samples = {
        key: replace(file_sample(file), mask=partial(_classes, found[key]))
        for file in image_files(images)
        if (key := file.relative_to(images).with_suffix("")) in found
    }
    if lists := child(root, "imagesets", "segmentation"):
        return {file.stem: partial(_listed, file, samples) for file in files_below(lists, ".txt")}
    parts: dict[str, list[Sample]] = {}
    for key, sample in samples.items():
        split = len(key.parts) > 1 and is_split_name(key.parts[0])
        parts.setdefault(key.parts[0] if split else "", []).append(sample)
    return {name: part.copy for name, part in parts.items()} or None


def _listed(listing: Path, samples: dict[Path, Sample]) -> list[Sample]:
    chosen = []
    for where, line in lines(listing, "image list", lambda line: Path(line) in samples):
        if Path(line) not in samples:
            raise EdgeCNNError(f"{where}: '{line}' lacks its image or its mask. Remove the line.")
        chosen.append(samples[Path(line)])
    return chosen


def _classes(file: Path) -> Array:
    """A palette's indices are the classes, whatever its colours."""
    try:
        with opened_image(file) as image:
            values = np.asarray(image if image.mode != "LA" else image.convert("L"), np.int32)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise EdgeCNNError(f"Cannot read the mask '{file}' ({error}). Save it again.") from error
    if values.ndim == 3 and (values[..., :3] != values[..., :1]).any():
        raise EdgeCNNError(
            f"The mask '{file}' is in colours. Save it with each pixel's class as its grey level, "
            "or as its index in a palette."
        )
    return values[..., 0] if values.ndim == 3 else values
