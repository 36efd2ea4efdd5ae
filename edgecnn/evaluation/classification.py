"""Top-1 and top-5 accuracy on samples that are already at hand."""

from collections.abc import Callable, Sequence

from edgecnn.evaluation.labels import match_labels
from edgecnn.evaluation.samples import Sample
from edgecnn.evaluation.scoring import Evaluation, Score
from edgecnn.runtime.board.spec import Array, Head, Preprocessing


def class_indices(
    samples: Sequence[Sample], classes: int, labels: Sequence[str] | None
) -> list[int]:
    indices = match_labels(samples, classes, labels)
    return [indices[sample.labels[0]] for sample in samples]


def top_k(
    infer: Callable[[Array], list[Array]],
    preprocessing: Preprocessing,
    samples: Sequence[Sample],
    truths: Sequence[int],
) -> Score:
    indices = {sample.labels[0]: truth for sample, truth in zip(samples, truths, strict=True)}
    return Evaluation(samples, indices, Head("classifier"), preprocessing).score(infer)
