"""How often an export gives the source model's answers, and what a few images can show of that."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edgecnn.board.manifest import Manifest
from edgecnn.core.arrays import Array
from edgecnn.runtime.decode import decode_detections
from edgecnn.runtime.heads.matching import IOU, output_partners, overlaps
from edgecnn.verification.chance import at_most
from edgecnn.verification.measure import views

_BY_CHANCE = 0.02
_CANDIDATES = 5


@dataclass(frozen=True)
class Agreement:
    """For each image, whether each of its answers agrees. A detector may give none, or many."""

    answers: tuple[tuple[bool, ...], ...]

    def __add__(self, other: "Agreement") -> "Agreement":
        return Agreement(self.answers + other.answers)

    def first(self, images: int) -> "Agreement":
        return Agreement(self.answers[:images])

    @property
    def images(self) -> int:
        """Those that have an answer."""
        return sum(map(bool, self.answers))

    @property
    def share(self) -> float | None:
        every = [same for image in self.answers for same in image]
        return sum(every) / len(every) if every else None

    def shown_under(self, rate: float) -> bool:
        return at_most(self._agreeing(), self.images, rate) <= _BY_CHANCE

    def shown_over(self, rate: float) -> bool:
        return rate <= 0 or 1 - at_most(self._agreeing() - 1, self.images, rate) <= _BY_CHANCE

    def _agreeing(self) -> int:
        """The answers for one image stand or fall together, so an image counts once."""
        return round((self.share or 0) * self.images)


def agreement(manifest: Manifest, pairs: Iterable[tuple[Array, Array]]) -> Agreement:
    """From each image's first output, as the source and the export give it."""
    if manifest.head.kind == "classifier":
        return Agreement(tuple((bool(a.argmax() == b.argmax()),) for a, b in pairs))
    spec = manifest.preprocessing
    return Agreement(tuple(output_partners(a, b, manifest.head, spec) for a, b in pairs))


def candidate_agreement(manifest: Manifest, pairs: Iterable[tuple[Array, Array]]) -> Agreement:
    """For a detector that finds nothing: whether the boxes that come nearest to it stay in place.

    Such low scores round to ties, so the export's boxes are ranked by the source's scores.
    """
    head, spec, tensor = manifest.head, manifest.preprocessing, manifest.outputs[0]
    is_score = np.zeros(tensor.shape, bool)
    for view in views(tensor, head):
        if view.part.scores and view.axis is not None:
            np.moveaxis(is_score, view.axis, 0)[view.indices] = True
    size = {"width": spec.width, "height": spec.height, "top": _CANDIDATES}
    answers = []
    for source, exported in pairs:
        ones, others = (
            [d.box for d in decode_detections([y], head, spec, None, score=0, iou=1, **size)]
            for y in (source, np.where(is_score, source, exported))
        )
        seen = np.diagonal(overlaps(ones, ones)) > 0  # a box may lie wholly outside the image
        answers.append(tuple((overlaps(ones, others).max(1, initial=0) >= IOU)[seen].tolist()))
    return Agreement(tuple(answers))
