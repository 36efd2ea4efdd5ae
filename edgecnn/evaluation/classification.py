"""Top-1 and top-5 accuracy."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgecnn.evaluation.datasets import Sample
from edgecnn.progress import track
from edgecnn.runtime.board.errors import EdgeCNNError, nearest
from edgecnn.runtime.board.spec import Array, Preprocessing
from edgecnn.runtime.preprocess import preprocess


@dataclass(frozen=True)
class TopK:
    images: int
    top1: float
    top5: float


def class_indices(
    samples: Sequence[Sample], classes: int, labels: Sequence[str] | None
) -> list[int]:
    """Each sample's class. A label is one of the model's names, or else an index."""
    names: dict[str, set[int]] = {}
    synonyms: dict[str, set[int]] = {}  # ImageNet's names are lists: "tench, Tinca tinca"
    for index, name in enumerate(labels or ()):
        names.setdefault(_key(name), set()).add(index)
        for synonym in name.split(", "):
            synonyms.setdefault(_key(synonym), set()).add(index)
    indices = []
    for sample in samples:
        key = _key(sample.label or "")
        matches = names.get(key) or synonyms.get(key, set())
        if not matches and key.isdecimal() and int(key) < classes:
            matches = {int(key)}
        if len(matches) != 1:
            raise EdgeCNNError(_no_class(sample, sorted(matches), classes, labels))
        indices.append(min(matches))
    return indices


def top_k(
    infer: Callable[[Array], list[Array]],
    preprocessing: Preprocessing,
    samples: Sequence[Sample],
    truths: Sequence[int],
) -> TopK:
    ranks = []
    for sample, truth in track(zip(samples, truths, strict=True), "Evaluating", len(samples)):
        scores = infer(preprocess(sample.pixels(), preprocessing))[0].ravel()
        # Among equal scores the lower index is ahead, as in predict().
        ranks.append(np.argsort(-scores, kind="stable").tolist().index(truth))
    return TopK(len(ranks), float(np.mean(np.less(ranks, 1))), float(np.mean(np.less(ranks, 5))))


def _key(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).casefold().replace("_", " ").split())


def _no_class(
    sample: Sample, matches: list[int], classes: int, labels: Sequence[str] | None
) -> str:
    start = f"'{sample.name}' is labelled '{sample.label}'"
    if matches:
        return f"{start}, which names the classes {matches}. Use the index in place of the name."
    if not labels:
        return (
            f"{start}, but the model's classes have no names. Use indices from 0 to {classes - 1}, "
            "or export with --labels FILE."
        )
    guess = nearest(sample.label or "", labels)
    advice = f" Did you mean '{guess}'?" if guess else ""
    return (
        f"{start}, which is not one of the model's classes.{advice} "
        f"Use a class's name, or its index from 0 to {classes - 1}."
    )
