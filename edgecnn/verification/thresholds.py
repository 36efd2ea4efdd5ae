"""SQNR thresholds: how far an export may be from its source, whatever its arithmetic allows."""

import numpy as np

from edgecnn.board.manifest import OutputCheck
from edgecnn.runtime.matching import SCORE_TOLERANCE
from edgecnn.verification.significance import sign_test
from edgecnn.verification.sqnr import (
    CONFIDENT,
    SCORE_ERROR,
    Comparison,
    has_channel_scales,
    is_small,
)

THRESHOLD_DB = 3.0  # the noise has half the power of the signal
LOWEST_THRESHOLD_DB = 0.0  # for a user who accepts more changed answers: zeros would do as well
_GUESSED_THRESHOLD_DB = -6.0  # for that user, where the part may only be a weak feature
_NOISY_DB, _NOISY_CHANNEL_DB = 10.0, 6.0
_GOOD_DB, _EXCELLENT_DB = 20.0, 40.0
_STEADY_DB = 30.0
_BY_CHANCE = 0.02
_FEWEST_SCORES = 10
_LEAST_EQUAL = 0.5  # of an output's whole numbers, between which a distance means nothing
UNSURE = 0.9  # agreement


def grade(check: OutputCheck, scores: bool) -> str:
    """Its signal to noise, in words."""
    if scores and check.snr_db < _GOOD_DB and check.max_error <= SCORE_ERROR:
        return f"harmless, since no score moves by more than {SCORE_ERROR}"
    steps = ((_EXCELLENT_DB, "excellent"), (_GOOD_DB, "good"), (_NOISY_DB, "fair"))
    return next((word for least, word in steps if check.snr_db >= least), "poor")


def ignores_the_image(every: Comparison, is_piece: bool) -> bool:
    """A part beside others, or a piece, may be all but constant in the source too."""
    same = (every.actual == every.actual[0]).all() and (every.reference != every.reference[0]).any()
    steady = (is_piece or len(every.view.tensor.parts) > 1) and every.snr_db >= _STEADY_DB
    return bool(same and not steady and not every.harmless and _clear_cases(every) > 1)


def too_coarse(every: Comparison) -> str | None:
    """Whether the file cannot hold a score at all, which needs no image that has one."""
    step = every.view.step()
    if every.view.part.scores and step > 2 * SCORE_ERROR and is_small(every.reference):
        return (
            f"'{every.view.name}' is lost: its scores are stored in steps of {step:.2g}, since "
            "they share a tensor with much larger values. Return them as an output of their own."
        )
    return None


def _clear_cases(every: Comparison) -> int:
    """A score that only just counts may be lost by a sound export."""
    if not every.may_be_quiet or every.view.head.always_answers:
        return len(every)
    return int((np.abs(every.reference).max((1, 2)) >= 2 * CONFIDENT).sum())


def under_threshold(some: Comparison, threshold_db: float) -> str | None:
    """Whether noise has taken the part's place. Only sparse scores need several images for it."""
    if some.view.tensor.integer:
        return None if some.equal >= _LEAST_EQUAL else f"{_changed(some)} It is lost."
    if some.harmless or not some.informative.any():
        return None
    if some.view.part.guessed and threshold_db < THRESHOLD_DB:
        threshold_db = _GUESSED_THRESHOLD_DB
    informative = some[some.informative]
    if informative.snr_db >= threshold_db:
        return None
    if some.may_be_quiet and not some.view.head.always_answers:
        under = sum(informative[i : i + 1].snr_db < threshold_db for i in range(len(informative)))
        if not sign_test(under, len(informative) - under, max(len(some), 4), _BY_CHANCE):
            return None
    return (
        f"'{some.view.name}' is lost in noise: it reaches {informative.snr_db:.1f} dB, where "
        f"{threshold_db:.0f} dB is the least, and is off by up to {informative.max_error:.3g}."
    )


def noisy(held_out: Comparison, every: Comparison) -> str | None:
    """What deserves a warning."""
    name = every.view.name
    if every.view.tensor.integer:
        return _changed(held_out) if held_out.equal < UNSURE else None
    for some in (held_out, every):
        if some.snr_db < _NOISY_DB and not some.harmless:
            return f"'{name}' is noisy, at {some.snr_db:.1f} dB."
    if not every.view.head.decodes and every.may_be_quiet:
        kept, confident = confident_scores(every)
        if confident >= _FEWEST_SCORES and kept < UNSURE * confident:
            return (
                f"'{name}' is noisy where it counts: {confident - kept} of its {confident} values "
                f"from {CONFIDENT} up move by more than {SCORE_TOLERANCE}."
            )
    channel, decibels = every.worst_channel()
    if decibels < _NOISY_CHANNEL_DB and has_channel_scales(every.reference) and not every.harmless:
        return f"'{channel}' is noisy, at {decibels:.1f} dB."
    return None


def _changed(some: Comparison) -> str:
    return f"Only {some.equal:.0%} of the values in '{some.view.name}' are the source model's."


def confident_scores(some: Comparison) -> tuple[int, int]:
    """How many stay in place, of how many that are confident on either side."""
    confident = np.maximum(some.reference, some.actual) >= CONFIDENT
    moves = np.abs(some.actual[confident] - some.reference[confident])
    return int((moves <= SCORE_TOLERANCE).sum()), len(moves)
