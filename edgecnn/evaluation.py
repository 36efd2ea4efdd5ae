"""Private: a model's accuracy on labelled images, by the measure of its head."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgecnn.board.head import HeadSpec
from edgecnn.board.manifest import Manifest
from edgecnn.board.spec import Preprocessing, Tensor
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, UsageError, option
from edgecnn.core.progress import track
from edgecnn.data.datasets import open_data
from edgecnn.data.labels import match_labels
from edgecnn.data.samples import HELD_OUT_NAMES, Sample
from edgecnn.runtime.answers import Labels, Size
from edgecnn.runtime.head import Example, Head, Score
from edgecnn.runtime.heads import head_of
from edgecnn.runtime.matching import Truth
from edgecnn.runtime.preprocess import Preprocessor


@dataclass(frozen=True)
class Evaluation:
    """Labelled samples that are known to suit a model. `indices` gives each label's class."""

    samples: Sequence[Sample]
    indices: Mapping[str, int]
    head: Head
    preprocessing: Preprocessing
    labels: Labels = None
    split: str = ""
    batch: int = 1

    def score(
        self, infer: Callable[[Array], Sequence[Array]], description: str = "Evaluating"
    ) -> Score:
        """`infer` takes one preprocessed image, `[1, C, H, W]`, and gives the float outputs."""
        preprocess = Preprocessor(
            self.preprocessing, Tensor("", (self.batch, *self.preprocessing.shape[1:]))
        )
        images = (sample.pixels() for sample in track(self.samples, description, len(self.samples)))
        runs = ((infer(preprocess(x)), (x.shape[1], x.shape[0])) for x in images)
        if self.batch > 1:
            runs = (([y[:1] for y in outputs], size) for outputs, size in runs)
        return self.measure(runs)

    def measure(self, runs: Iterable[tuple[Sequence[Array], Size]]) -> Score:
        """From the outputs for each sample, in order, with its image's size."""
        examples = (self._example(s, *run) for s, run in zip(self.samples, runs, strict=True))
        return self.head.score(examples, self.preprocessing, self.labels)

    def _example(self, sample: Sample, outputs: Sequence[Array], size: Size) -> Example:
        objects = [
            Truth(item.in_pixels(*size), self.indices[item.label], item.difficult)
            for item in sample.objects or ()
        ]
        index = None if sample.label is None else self.indices[sample.label]
        return Example(outputs, size, index, objects)


def prepare_evaluation(
    data: str | Path,
    head: HeadSpec,
    labels: Sequence[str] | None,
    preprocessing: Preprocessing,
    split: str | None = None,
) -> Evaluation:
    """Reads no image yet, but fails now if the labels do not suit the model."""
    if not head_of(head).labelled_by:
        raise UsageError(
            "This model is neither a classifier nor a known detector, so it has no accuracy to "
            f"measure. Export it with {option('head')}, or compare its outputs with infer()."
        )
    found = open_data(data, split)
    name = found.choose(split, HELD_OUT_NAMES)
    samples = found.labelled(name)
    check_task(samples, head, found.root)
    indices = match_labels(samples, head.classes, labels)
    return Evaluation(samples, indices, head_of(head), preprocessing, labels, name)


def evaluation_for(manifest: Manifest, data: str | Path, split: str | None) -> Evaluation:
    if manifest.preprocessing is None:
        raise UsageError(
            "This model takes arrays, so labelled images cannot score it. Compare its outputs "
            "with infer()."
        )
    evaluation = prepare_evaluation(
        data, manifest.head, manifest.labels, manifest.preprocessing, split
    )
    return replace(evaluation, batch=manifest.batch)


def check_task(samples: Sequence[Sample], head: HeadSpec, root: Path) -> None:
    if head_of(head).labelled_by == "label":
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
