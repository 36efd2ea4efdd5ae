"""What all heads that give boxes share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from edgecnn.board.spec import Preprocessing, Tensor
from edgecnn.core.errors import EdgeCNNError
from edgecnn.runtime import _native
from edgecnn.runtime.answers import (
    DEFAULT_SCORE,
    Detection,
    Labels,
    Limits,
    Outputs,
    Size,
    label_of,
)
from edgecnn.runtime.draw import Canvas
from edgecnn.runtime.head import Decode, Example, Head, Row, Score
from edgecnn.runtime.matching import IOU, SCORE_TOLERANCE, average_precisions, overlaps, partners
from edgecnn.runtime.structs import in_source_order, input_struct

# Average precision needs the whole curve, and so far fainter boxes than anyone would show.
_FOR_SCORE = Limits(top=300, score=0.001)
_FOR_PARTNERS = Limits(score=DEFAULT_SCORE - SCORE_TOLERANCE)
_NEAREST = Limits(top=5, score=0, iou=1)


class Detector(Head):
    detects = True
    key, columns = "detections", (("label",), ("score", "x1", "y1", "x2", "y2"))
    agreement = ("detection_agreement", "The detections agree")
    labelled_by, metric, title = "objects", "map", "mAP"

    def decoder(self, tensors: Sequence[Tensor], spec: Preprocessing, labels: Labels) -> Decode:
        source, output = input_struct(spec, Tensor("", spec.shape)), self.c_output(tensors[0])
        assert output is not None

        def detect(stored: Outputs, size: Size, limits: Limits) -> list[Detection]:
            values, options = (
                in_source_order(stored[0], tensors[0]),
                (limits.iou, limits.score, False),
            )
            try:
                found = _native.detect(source, *size, output, values, options, limits.most())
            except ValueError as error:
                raise EdgeCNNError(
                    f"Cannot read an output of shape {list(stored[0].shape)} as a {self.name} "
                    f"head with {self.spec.classes} classes, for an image of {size[0]}×{size[1]}. "
                    f"{error}"
                ) from error
            return [Detection(box, i, label_of(i, labels), score) for box, i, score in found]

        return detect

    def agrees(self, first: Outputs, second: Outputs, spec: Preprocessing) -> tuple[bool, ...]:
        size = (spec.width, spec.height)
        ones, others = (self.decode(y, spec, size, _FOR_PARTNERS) for y in (first, second))
        return partners(ones, others)

    def nearly_agrees(
        self, first: Outputs, second: Outputs, spec: Preprocessing
    ) -> tuple[bool, ...]:
        """Such low scores round to ties, so both runs' boxes are ranked by the first's scores."""
        parts, ranked = self.parts(first[0].shape), second[0].copy()
        assert parts is not None
        axis, _, scores = parts
        np.moveaxis(ranked, axis, 0)[scores] = np.moveaxis(first[0], axis, 0)[scores]
        ones, others = (
            [found.box for found in self.decode(y, spec, (spec.width, spec.height), _NEAREST)]
            for y in (first, [ranked])
        )
        seen = np.diagonal(overlaps(ones, ones)) > 0  # a box may lie wholly outside the image
        return tuple((overlaps(ones, others).max(1, initial=0) >= IOU)[seen].tolist())

    def score(self, examples: Iterable[Example], spec: Preprocessing, labels: Labels) -> Score:
        images = [(self.decode(e.outputs, spec, e.size, _FOR_SCORE), e.objects) for e in examples]
        found = average_precisions(images)
        value, eleven = np.mean([(c.ap, c.ap_11_point) for c in found], axis=0).tolist()
        rows = [(label_of(c.index, labels), c.objects, c.ap, c.ap_11_point) for c in found]
        keys = ("label", "objects", "ap", "ap_11_point")
        return Score(
            value,
            len(images),
            {"map_11_point": eleven, "classes": [dict(zip(keys, r, strict=True)) for r in rows]},
            f"mAP {value:.2%} (11-point {eleven:.2%}) at IoU 0.5",
            [("class", "objects", "AP", "11-point AP")]
            + [(*row[:2], f"{row[2]:.2%}", f"{row[3]:.2%}") for row in rows],
        )

    def draw(self, canvas: Canvas, answers: Sequence[Detection]) -> None:
        """The best lies on top, and no box covers a name."""
        for answer in reversed(answers):
            canvas.box(answer)
        for answer in reversed(answers):
            canvas.caption(answer, *answer.box[:2])

    def rows(self, described: Sequence[dict[str, Any]]) -> list[Row]:
        return [
            (answer["label"], f"{answer['score']:.3f}", *(f"{x:.0f}" for x in answer["box"]))
            for answer in described
        ] or [("(nothing found)",)]
