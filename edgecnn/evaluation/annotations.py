"""The kinds of ground truth that can score a head, by the name that it is `labelled_by`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.labels import match_labels
from edgecnn.data.samples import Sample
from edgecnn.runtime.answers import Labels, Size
from edgecnn.runtime.coco import mask_of
from edgecnn.runtime.head import Head
from edgecnn.runtime.matching import Truth

log = logging.getLogger(__name__)

_VOID = 255


@dataclass(frozen=True)
class Annotations:
    """A class for each image, unless a subclass says otherwise."""

    head: Head
    samples: Sequence[Sample]
    labels: Labels = None

    def check(self, root: Path) -> None:
        """Raises unless the samples, from that folder, have this kind."""
        if any(sample.label is None for sample in self.samples):
            raise EdgeCNNError(
                f"'{root}' has boxes or masks, but the model needs a class per image. Give class "
                "folders, a labels.txt or IDX files."
            )

    def indices(self) -> Mapping[str, int]:
        """Each label's class."""
        return match_labels(self.samples, self.head.spec.classes, self.labels)

    def pixel_classes(self, sample: Sample, objects: Sequence[Truth], size: Size) -> Array | None:
        return None

    def _named(self) -> list[str]:
        return list(dict.fromkeys(label for sample in self.samples for label in sample.labels))


class Pairs(Annotations):
    """Only which images share a label counts."""

    def indices(self) -> Mapping[str, int]:
        return {label: index for index, label in enumerate(self._named())}


class Boxes(Annotations):
    def check(self, root: Path) -> None:
        if any(sample.objects is None for sample in self.samples):
            raise EdgeCNNError(
                f"'{root}' has no boxes, but the model is a detector. Give them as PASCAL VOC, "
                "YOLO or COCO files."
            )
        if not has_objects(self.samples):
            raise EdgeCNNError(f"The images in '{root}' have no objects to find. Check the labels.")
        objects = (item for sample in self.samples for item in sample.objects or ())
        field = self.head.outlines and self.head.outlines[0]
        if field and not any(getattr(item, field) for item in objects):
            log.warning(
                f"No label in '{root}' has the {field} of its object, so only the boxes are "
                f"scored. For the {self.head.title}, give labels that do."
            )


class Masks(Annotations):
    def check(self, root: Path) -> None:
        outlined = any(item.outline for sample in self.samples for item in sample.objects or ())
        if not outlined and not all(sample.mask for sample in self.samples):
            raise EdgeCNNError(
                f"'{root}' has no masks. Give the folders `images` and `masks`, PASCAL VOC's "
                "SegmentationClass, or outlines in COCO or YOLO files."
            )

    def indices(self) -> Mapping[str, int]:
        if self.head.spec.classes == 2 and not self.labels:
            return dict.fromkeys(self._named(), 1)
        return super().indices()

    def pixel_classes(self, sample: Sample, objects: Sequence[Truth], size: Size) -> Array:
        return self._masked(sample, size) if sample.mask else _painted(objects, size)

    @cached_property
    def _black_and_white(self) -> bool:
        masks = (sample.mask() for sample in self.samples if sample.mask)
        return self.head.spec.classes == 2 and not any(1 in mask for mask in masks)

    def _masked(self, sample: Sample, size: Size) -> Array:
        """255 marks what does not count, except where all masks have only black and white."""
        assert sample.mask
        mask, count = sample.mask(), self.head.spec.classes
        if mask.shape != size[::-1]:
            raise EdgeCNNError(
                f"'{sample.name}' is {size[0]}×{size[1]}, but its mask is {mask.shape[1]}×"
                f"{mask.shape[0]}. Give both the same size."
            )
        if count <= _VOID and _VOID in mask:
            mask = np.where(mask == _VOID, 1 if self._black_and_white else -1, mask)
        if mask.max() >= count and (self.labels or self.head.knows_its_classes):
            raise EdgeCNNError(
                f"The mask of '{sample.name}' has the class {mask.max()}, but the model's are 0 to "
                f"{count - 1}. Give masks with those, and {_VOID} for pixels that do not count."
            )
        return mask


def _painted(objects: Sequence[Truth], size: Size) -> Array:
    """All that no outline covers is class 0."""
    classes = np.zeros(size[::-1], np.int32)
    for truth in objects:
        if truth.outline:
            classes[mask_of(truth.outline, size)] = -1 if truth.difficult else truth.index
    return classes


def has_objects(samples: Sequence[Sample]) -> bool:
    return any(not item.difficult for sample in samples for item in sample.objects or ())


_KINDS = {"label": Annotations, "pairs": Pairs, "objects": Boxes, "classes": Masks}


def annotations_for(head: Head, samples: Sequence[Sample], labels: Labels = None) -> Annotations:
    return _KINDS[head.labelled_by or "label"](head, samples, labels)
