"""A model's accuracy on labelled images: top-1 for a classifier, and mAP for a detector."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgecnn.board.spec import HeadSpec, Preprocessing, Tensor
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.core.options import option
from edgecnn.core.progress import track
from edgecnn.data.datasets import open_data
from edgecnn.data.labels import match_labels
from edgecnn.data.samples import HELD_OUT_NAMES, Sample
from edgecnn.runtime.decode import DEFAULT_IOU, Decoder
from edgecnn.runtime.heads.matching import ClassPrecision, Truth, average_precisions
from edgecnn.runtime.preprocess import Preprocessor

# Average precision needs the whole curve, and so far fainter boxes than anyone would show.
_LOWEST_SCORE = 0.001
_MOST_DETECTIONS = 300

# A model's first output for an image, with that image's own width and height.
Answer = tuple[Array, int, int]


@dataclass(frozen=True)
class Score:
    """`metric` is "top1" or "map", and `value` a fraction. The rest suits one or the other."""

    metric: str
    value: float
    images: int
    top5: float | None = None
    map_11_point: float | None = None
    classes: tuple[ClassPrecision, ...] = ()


@dataclass(frozen=True)
class Evaluation:
    """Labelled samples that are known to suit a model. `indices` gives each label's class."""

    samples: Sequence[Sample]
    indices: Mapping[str, int]
    head: HeadSpec
    preprocessing: Preprocessing
    split: str = ""

    @property
    def metric(self) -> str:
        return "top1" if self.head.kind == "classifier" else "map"

    def score(
        self, infer: Callable[[Array], Sequence[Array]], description: str = "Evaluating"
    ) -> Score:
        """`infer` takes one preprocessed image, `[1, C, H, W]`, and gives the float outputs."""
        preprocess = Preprocessor(self.preprocessing, Tensor("", self.preprocessing.shape))
        images = (sample.pixels() for sample in track(self.samples, description, len(self.samples)))
        return self.measure((infer(preprocess(x))[0], x.shape[1], x.shape[0]) for x in images)

    def measure(self, answers: Iterable[Answer]) -> Score:
        """From an answer for each sample, in order."""
        pairs = zip(self.samples, answers, strict=True)
        return self._top_k(pairs) if self.metric == "top1" else self._mean_ap(pairs)

    def _top_k(self, pairs: Iterable[tuple[Sample, Answer]]) -> Score:
        # Among equal scores the lower index is ahead, as in predict().
        ranks = [
            np.argsort(-output.ravel(), kind="stable")
            .tolist()
            .index(self.indices[sample.labels[0]])
            for sample, (output, _, _) in pairs
        ]
        top1, top5 = (float(np.mean(np.less(ranks, k))) for k in (1, 5))
        return Score("top1", top1, len(ranks), top5=top5)

    def _mean_ap(self, pairs: Iterable[tuple[Sample, Answer]]) -> Score:
        images = []
        for sample, (output, width, height) in pairs:
            decoder = Decoder(self.head, Tensor("", output.shape), self.preprocessing, None)
            found = decoder.detect(
                output, width, height, _LOWEST_SCORE, DEFAULT_IOU, _MOST_DETECTIONS
            )
            truths = [
                Truth(item.in_pixels(width, height), self.indices[item.label], item.difficult)
                for item in sample.objects or ()
            ]
            images.append((found, truths))
        classes = tuple(average_precisions(images))
        all_point, eleven = np.mean([(c.ap, c.ap_11_point) for c in classes], axis=0).tolist()
        return Score("map", all_point, len(images), map_11_point=eleven, classes=classes)


def prepare_evaluation(
    data: str | Path,
    head: HeadSpec,
    labels: Sequence[str] | None,
    preprocessing: Preprocessing,
    split: str | None = None,
) -> Evaluation:
    """Reads no image yet, but fails now if the labels do not suit the model."""
    if head.kind == "raw":
        raise UsageError(
            "This model is neither a classifier nor a known detector, so it has no accuracy to "
            f"measure. Export it with {option('head')}, or compare its outputs with infer()."
        )
    found = open_data(data, split)
    name = found.choose(split, HELD_OUT_NAMES)
    samples = found.labelled(name)
    check_task(samples, head, found.root)
    return Evaluation(
        samples, match_labels(samples, head.classes, labels), head, preprocessing, name
    )


def check_task(samples: Sequence[Sample], head: HeadSpec, root: Path) -> None:
    if head.kind == "classifier":
        if any(sample.label is None for sample in samples):
            raise EdgeCNNError(
                f"'{root}' has boxes, but the model is a classifier. Give class folders, a "
                "labels.txt or IDX files."
            )
    elif any(sample.objects is None for sample in samples):
        raise EdgeCNNError(
            f"'{root}' has a class per image, but the model is a detector. Give boxes, as PASCAL "
            "VOC or YOLO files."
        )
    elif not has_objects(samples):
        raise EdgeCNNError(f"The images in '{root}' have no objects to find. Check the labels.")


def has_objects(samples: Sequence[Sample]) -> bool:
    return any(not item.difficult for sample in samples for item in sample.objects or ())
