"""A model's outputs to answers."""

from dataclasses import dataclass

import numpy as np

from edgecnn.runtime.board.manifest import Manifest
from edgecnn.runtime.board.spec import Array


@dataclass(frozen=True)
class Prediction:
    index: int
    label: str
    score: float


def classify(output: Array, manifest: Manifest, top: int) -> list[Prediction]:
    scores = output.ravel()
    best = np.argsort(-scores, kind="stable")[:top]
    if manifest.head.softmax:
        scores = np.exp(scores - scores.max())
        scores /= scores.sum()
    labels = manifest.labels
    return [Prediction(int(i), labels[i] if labels else str(i), float(scores[i])) for i in best]
