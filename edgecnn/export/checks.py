"""What an exported file is held to: the source model's outputs, and its accuracy."""

from dataclasses import dataclass

from edgecnn.board.engine import Engine
from edgecnn.board.manifest import Accuracy, Manifest, Verification
from edgecnn.core.errors import UsageError, option
from edgecnn.evaluation import Evaluation, evaluation_for
from edgecnn.export.advice import Advice
from edgecnn.export.options import Options
from edgecnn.frontend.source import Source
from edgecnn.runtime.head import Score
from edgecnn.runtime.heads import metric_title
from edgecnn.verification.errors import TooInexact
from edgecnn.verification.evidence import Reference
from edgecnn.verification.simulation import Simulated
from edgecnn.verification.verdict import verify


@dataclass(frozen=True)
class Checks:
    reference: Reference
    judge: "Judge | None"
    advice: Advice
    min_agreement: float

    def verify(
        self, engine: Engine, simulated: Simulated | None = None, thorough: bool = True
    ) -> Verification:
        """With `thorough`, an int8 file's answers are compared on all of the user's images."""
        manifest = engine.bundle.manifest
        thorough = thorough and manifest.precision.integer
        evidence = self.reference.evidence(simulated, engine, thorough)
        return verify(manifest, evidence, self.min_agreement, self.advice.on_noise)


@dataclass(frozen=True)
class Judge:
    """`source` is the source model's score. `max_drop` is in points, and None only reports."""

    max_drop: float | None
    evaluation: Evaluation
    source: float

    @staticmethod
    def of(source: Source, manifest: Manifest, options: Options) -> "Judge | None":
        if options.eval is None:
            return None
        evaluation = evaluation_for(manifest, options.eval, options.split)
        score = evaluation.score(source.run, "Evaluating the source")
        _check_head(manifest, evaluation, score)
        return Judge(options.max_drop, evaluation, score.value)

    def score(self, engine: Engine) -> Accuracy:
        score = self.evaluation.score(engine.infer, "Evaluating the exported model")
        metric = score.metric or self.evaluation.head.metric
        return Accuracy(metric, score.images, self.source, score.value, self.evaluation.sha256)

    def check(self, accuracy: Accuracy) -> None:
        if self.max_drop is not None and _drop(accuracy) > self.max_drop:
            raise TooInexact(
                f"The {metric_title(accuracy.metric)} falls from {accuracy.source:.2%} "
                f"to {accuracy.exported:.2%}: by {_drop(accuracy):.2f} points, where "
                f"{option('max_drop')} allows {self.max_drop:g}."
            )


def _check_head(manifest: Manifest, evaluation: Evaluation, score: Score) -> None:
    """Where only the labelled images say that bare values are a classifier's logits."""
    head = manifest.head
    unconfirmed = "head" in manifest.assumed and head.softmax and not manifest.labels
    by_chance = score.value <= 2 / head.classes + 1 / score.images if unconfirmed else False
    if by_chance and len(evaluation.indices) < head.classes:
        raise UsageError(
            f"As {head.classes} class scores, the model's outputs are right no more often than by "
            f"chance. Say what they are, with {option('head', 'embedding')} or "
            f"{option('head', 'classifier')}."
        )


def _drop(accuracy: Accuracy) -> float:
    return round(100 * (accuracy.source - accuracy.exported), 6)
