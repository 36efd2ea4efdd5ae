"""The checks of a written file, in order."""

from collections.abc import Sequence
from typing import Any

from edgecnn.board.manifest import Manifest, OutputCheck, Verification
from edgecnn.core.errors import option
from edgecnn.runtime.heads import head_of
from edgecnn.verification import floors
from edgecnn.verification.advice import advice, listed
from edgecnn.verification.agreement import Agreement
from edgecnn.verification.comparison import Comparison, compare
from edgecnn.verification.errors import MIN_AGREEMENT, ArithmeticMismatch, VerificationError
from edgecnn.verification.evidence import Evidence
from edgecnn.verification.faithful import KERNEL_DB, difference
from edgecnn.verification.measure import CONFIDENT, has_channel_scales

_FEWEST_IMAGES = 8  # with an answer, or with a confident score
_OVERFLOW_DB = 30.0  # an overflow that leaves the outputs this close, as in a mask, is meant


def verify(
    manifest: Manifest, evidence: Evidence, min_agreement: float = MIN_AGREEMENT
) -> Verification:
    """Raises VerificationError for a broken export. A noisy one gets warnings."""
    sides = (manifest, evidence.source, evidence.exported, evidence.simulated)
    _check_source_varies(manifest, evidence)
    for exported, simulated in compare(*sides):
        _check_arithmetic(manifest, evidence, exported, simulated)
    checks, warnings, quiet = [], [], []
    for exported, simulated in compare(*sides):
        half = evidence.stand_in and simulated.snr_db < exported.snr_db
        judged = simulated if half else exported
        warnings += _check_floors(manifest, judged, evidence.held_out, min_agreement)
        checks.append(_figures(exported[: evidence.held_out], simulated[: evidence.held_out]))
        if judged.view.part.scores and judged.telling.sum() < min(_FEWEST_IMAGES, len(judged) / 2):
            quiet.append(judged.view.name)
    thin = [f"{listed(quiet)} reached {CONFIDENT} in few of the images, or none"] if quiet else []
    if evidence.generated:
        thin.append(f"generated images are unlike the real ones: add {option('calib')}")
    elif evidence.held_out < _FEWEST_IMAGES:
        thin.append(f"the figures rest on {evidence.held_out} images: give {option('calib')} more")
    head = head_of(manifest.head)
    found = Agreement.of(head.agrees, evidence.pairs, manifest)
    if head.decodes and manifest.weights.trained:  # random weights' best answer is often a near tie
        _check_answers(manifest, evidence, found, min_agreement, warnings, thin)
    share: dict[str, Any] = {head.agreement[0]: found.first(evidence.held_out).share}
    if evidence.stand_in and evidence.overflows:
        warnings.append(
            f"The values in {listed(evidence.overflows)} are at or near the limit of fp16, which "
            "this target computes in. If other images give wrong answers, use "
            f"{option('precision', 'fp32')}."
        )
    return Verification(
        evidence.runtime,
        evidence.held_out,
        evidence.generated,
        tuple(checks),
        warnings=tuple(warnings),
        thin_evidence=tuple(thin),
        **share,
    )


def _check_source_varies(manifest: Manifest, evidence: Evidence) -> None:
    """Scores alone may be the same throughout: zero, where the images hold nothing to find."""
    for tensor, values in zip(manifest.outputs, evidence.source, strict=True):
        scores = tensor.parts and all(part.scores for part in tensor.parts)
        may_be_empty = tensor.integer or (scores and not head_of(manifest.head).always_answers)
        if (values == values[0]).all() and not (may_be_empty and (values == values.round()).all()):
            raise VerificationError(
                f"The source model's '{tensor.name}' is the same for every image. Check its "
                f"weights, and that {option('scale')}, {option('mean')} and {option('std')} are "
                "those that it was trained with."
            )


def _check_arithmetic(
    manifest: Manifest, evidence: Evidence, exported: Comparison, simulated: Comparison
) -> None:
    view = exported.view
    overflowed = evidence.overflows and difference(simulated, exported, _OVERFLOW_DB)
    wrong = simulated if evidence.stand_in else exported
    if not (wrong.finite or simulated.finite) or (evidence.stand_in and overflowed):
        result = f"at {wrong.snr_db:.1f} dB" if wrong.finite else "NaN or infinite"
        cause = f", since fp16 cannot hold the values in {listed(evidence.overflows)}"
        raise VerificationError(
            f"On '{manifest.target.name}', '{view.name}' would be "
            f"{result}{cause if evidence.overflows else ''}. Use a higher {option('precision')}, "
            "or scale those values down in the model."
        )
    if found := difference(exported, simulated, KERNEL_DB[manifest.precision]):
        raise ArithmeticMismatch(view.tensor.name, f"In {evidence.runtime}, {found}.")


def _check_floors(
    manifest: Manifest, every: Comparison, held_out: int, min_agreement: float
) -> list[str]:
    floor_db = floors.FLOOR_DB if min_agreement >= MIN_AGREEMENT else floors.LOWEST_FLOOR_DB
    coarse = floors.too_coarse(every)
    if not coarse and floors.ignores_the_image(every):
        raise VerificationError(
            f"The exported '{every.view.name}' is the same for every image.{advice(manifest)}"
        )
    lost = coarse or floors.drowned(every[:held_out], floor_db) or floors.drowned(every, floor_db)
    if lost and manifest.weights.trained:  # a file for timing is as fast whatever it computes
        raise VerificationError(lost + advice(manifest))
    warning = floors.noisy(every[:held_out], every)
    return [(f"{warning} Measure the cost with {option('eval')}.")] if warning else []


def _figures(exported: Comparison, simulated: Comparison) -> OutputCheck:
    several = exported.reference.shape[1] > 1 and has_channel_scales(exported.reference)
    channel, decibels = exported.worst_channel()
    return OutputCheck(
        exported.view.name,
        round(exported.snr_db, 2),
        round(simulated.snr_db, 2),
        exported.max_error,
        channel if several else None,
        round(decibels, 2),
    )


def _check_answers(
    manifest: Manifest,
    evidence: Evidence,
    found: Agreement,
    least: float,
    warnings: list[str],
    thin: list[str],
) -> None:
    """Adds to `warnings` and `thin`."""
    head = head_of(manifest.head)
    held_out = found.first(evidence.held_out)
    if not evidence.generated:  # on generated images, the best answer is often a near tie
        doubtful = found.images < _FEWEST_IMAGES or (found.share or 0) < floors.UNSURE
        if doubtful and not found.shown_over(least) and not held_out.shown_under(least):
            found += Agreement.of(head.agrees, evidence.more(), manifest)
        warnings += _hold_to(manifest, head.agreement[1], (held_out, found), least)
        if held_out.images and not held_out.shown_over(least):
            thin.append(f"{held_out.images} images cannot show that {least:.0%} of answers agree")
    if found.images < _FEWEST_IMAGES:
        nearest = Agreement.of(head.nearly_agrees, evidence.pairs, manifest)
        warnings += _hold_to(manifest, "The best-scoring boxes agree", [nearest], least)
    if not found.images and not evidence.generated:
        warnings.append(
            f"The model finds nothing in {len(found.answers)} images, so its confident scores "
            f"are unchecked. Give {option('calib')} images that show its objects."
        )


def _hold_to(
    manifest: Manifest, subject: str, sets: Sequence[Agreement], least: float
) -> list[str]:
    def finding(found: Agreement) -> str:
        return (
            f"{subject} with the source model's only {found.share:.0%} of the time, on "
            f"{found.images} images"
        )

    for found in sets:
        if found.shown_under(least):
            raise VerificationError(
                f"{finding(found)}, where {least:.0%} is the least.{advice(manifest)} To accept "
                f"it, lower {option('min_agreement')}."
            )
    unsure = [found for found in sets if found.images and (found.share or 0) < floors.UNSURE]
    return [(f"{finding(unsure[-1])}. Measure the cost with {option('eval')}.")] if unsure else []
