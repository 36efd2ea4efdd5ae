"""A classifier gives `[1, classes]`. `softmax` says that these are logits, and not yet scores."""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, cast

import numpy as np

from edgecnn.board.outputs import OutputMap
from edgecnn.board.spec import HeadSpec, Preprocessing, Tensor
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import option
from edgecnn.runtime import _native
from edgecnn.runtime.answers import Labels, Limits, Outputs, Prediction, Size, label_of
from edgecnn.runtime.draw import Canvas
from edgecnn.runtime.head import Decode, Example, Head, Row, Score, Values
from edgecnn.runtime.structs import Output, in_source_order, output_struct

_Code = IntEnum("_Code", {"SCORES": 1, "LOGITS": 2})
_TOP = 5
_ROUNDING = 2e-3  # of fp16, in a sum of shares


class Classifier(Head):
    name, layout = "classifier", "one output of shape [1, classes]"
    tasks, always_answers = ("classify",), True
    key, columns = "predictions", (("label",), ("score",))
    agreement = ("top1_agreement", "Top-1 agrees")
    labelled_by, metric, title = "label", "top1", "top-1"

    @classmethod
    def read(cls, outputs: Outputs, labels: Labels) -> HeadSpec | None:
        y = outputs[0]
        if len(outputs) > 1 or y.ndim < 2 or not y.size == y.shape[1] > 1:
            return None
        return HeadSpec(cls.name, y.size, softmax=not (y.min() >= 0 and y.max() <= 1))

    @classmethod
    def recognise(cls, outputs: Outputs, labels: Labels) -> HeadSpec | None:
        """Bare logits look like an embedding or a regression. It takes names, or a softmax's
        shares, or their logarithms."""
        if not (spec := cls.read(outputs, labels)):
            return None
        y = outputs[0].astype(np.float64)
        shares = np.exp(y.clip(max=1)) if spec.softmax else y
        return spec if labels or abs(shares.sum() - 1) < _ROUNDING else None

    def fits(self, shapes: Sequence[Shape]) -> bool:
        return math.prod(shapes[0]) == self.spec.classes

    def parts(self, shape: Shape) -> tuple[int, Array, Array]:
        return 1, np.zeros(shape[1], int), np.full(shape[1], not self.spec.softmax)

    def centred(self, outputs: Values) -> Values:
        if not self.spec.softmax:
            return outputs
        return cast(Values, outputs - outputs.mean(tuple(range(1, outputs.ndim)), keepdims=True))

    def c_output(self, tensor: Tensor) -> Output:
        return output_struct(_Code.LOGITS if self.spec.softmax else _Code.SCORES, self.spec, tensor)

    def decoder(self, outputs: OutputMap, spec: Preprocessing, labels: Labels) -> Decode:
        output = self.c_output(tensor := outputs.tensors[0])

        def classify(stored: Outputs, size: Size, limits: Limits) -> list[Prediction]:
            best = _native.classify(output, in_source_order(stored[0], tensor), limits.most(_TOP))
            return [Prediction(index, label_of(index, labels), score) for index, score in best]

        return classify

    def agrees(self, first: Outputs, second: Outputs, spec: Preprocessing) -> tuple[bool, ...]:
        return (bool(first[0].argmax() == second[0].argmax()),)

    def kept_by_class(self, source: Outputs, other: Outputs, spec: Preprocessing) -> Array:
        return np.array([[source[0].argmax()], self.agrees(source, other, spec)], int)

    def score(self, examples: Iterable[Example], spec: Preprocessing, labels: Labels) -> Score:
        """Among equal scores the lower index is ahead, as in predict()."""
        orders = ((np.argsort(-e.outputs[0].ravel(), kind="stable"), e.index) for e in examples)
        ranks = [np.argmax(order == index) for order, index in orders]
        top1, top5 = (float(np.mean(np.less(ranks, k))) for k in (1, 5))
        return Score(top1, len(ranks), {"top5": top5}, f"top-1 {top1:.2%}, top-5 {top5:.2%}")

    def refuted_by(self, score: Score, labelled_classes: int) -> str | None:
        classes = self.spec.classes
        by_chance = score.value <= 2 / classes + 1 / score.images
        if not (self.spec.softmax and by_chance and labelled_classes < classes):
            return None
        return (
            f"As {classes} class scores, the model's outputs are right no more often than by "
            f"chance. Say what they are, with {option('head', 'embedding')} or "
            f"{option('head', self.name)}."
        )

    def draw(self, canvas: Canvas, answers: Sequence[Prediction]) -> None:
        for rank, answer in reversed(list(enumerate(answers))):
            canvas.caption(answer, 0, (rank + 1) * canvas.line)

    def rows(self, described: Sequence[dict[str, Any]]) -> list[Row]:
        return [(answer["label"], f"{answer['score']:.3f}") for answer in described]


HEADS = (Classifier,)
