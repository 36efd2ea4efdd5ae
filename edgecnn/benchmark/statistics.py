"""Percentiles and ratios with 95% intervals. Calls in one round are not taken as independent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgecnn.core.arrays import Array

Rounds = Sequence[Array]

# Two loads of one model differ by up to about this much, from where their memory happens to lie.
_RESOLUTION = 1.02
_TOO_WIDE = 1.10
_DRIFT = 1.10


@dataclass(frozen=True)
class Estimate:
    """An end of the interval is infinite where the samples are too few to set it."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float | None, float | None]:
        """As JSON can hold it."""
        low, high = (end if math.isfinite(end) else None for end in (self.low, self.high))
        return low, high


def percentile(rounds: Rounds, percent: float) -> Estimate:
    """Of all samples, with Woodruff's interval for clustered data.

    The share of samples under the percentile varies from round to round. The interval of that
    share, never narrower than independent samples would give, is mapped back to milliseconds.
    """
    samples, share = np.concatenate(rounds), percent / 100
    value = float(np.quantile(samples, share))
    sizes = np.array([len(block) for block in rounds])
    under = np.array([np.count_nonzero(block <= value) for block in rounds])
    residuals = under - sizes * under.sum() / len(samples)
    clustered = np.square(residuals).sum() * len(rounds) / (len(rounds) - 1) / len(samples) ** 2
    independent = share * (1 - share) / len(samples)
    margin = _student(len(rounds) - 1) * math.sqrt(max(clustered, independent))
    # Unless a sample above the true percentile is all but certain, the largest is no bound.
    bounded = share ** len(samples) < 0.025
    return Estimate(
        value,
        float(np.quantile(samples, max(share - margin, 0), method="lower")),
        float(np.quantile(samples, min(share + margin, 1), method="higher"))
        if bounded
        else math.inf,
    )


def median(values: Array) -> Estimate:
    """Of one value per round, with the sign test's interval, which assumes no distribution."""
    ordered, count = np.sort(values), len(values)
    outside, ways = 0, 1
    while ways / 2**count <= 0.025:
        outside += 1
        ways += math.comb(count, outside)
    if not outside:
        return Estimate(float(np.median(ordered)), -math.inf, math.inf)
    return Estimate(
        float(np.median(ordered)), float(ordered[outside - 1]), float(ordered[-outside])
    )


def share_interval(share: float, count: int) -> tuple[float, float]:
    """Wilson's, for a share of that many images. For a score such as mAP it is a rough guide."""
    share, pull = min(max(share, 0), 1), _student(10**9) ** 2 / max(count, 1)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


def medians(rounds: Rounds) -> Array:
    return np.array([np.median(block) for block in rounds])


def compare(rounds: Rounds, baseline: Rounds) -> tuple[Estimate, str]:
    """Time as a multiple of the baseline's, round against round, and what that amounts to."""
    ratio = median(medians(rounds) / medians(baseline))
    if ratio.low > _RESOLUTION:
        return ratio, "slower"
    if ratio.high < 1 / _RESOLUTION:
        return ratio, "faster"
    narrow = ratio.low > 1 / _TOO_WIDE and ratio.high < _TOO_WIDE
    return ratio, "no difference" if narrow else "inconclusive"


def drift(rounds: Rounds) -> tuple[float, float] | None:
    """The medians of the two fifths of the run that differ most, in their order, if far apart."""
    fifths = [float(np.median(part)) for part in np.array_split(medians(rounds), 5)]
    if max(fifths) <= min(fifths) * _DRIFT:
        return None
    first, second = sorted((int(np.argmin(fifths)), int(np.argmax(fifths))))
    return fifths[first], fifths[second]


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by its series in 1/freedom: within 0.1% from 4 on."""
    return (
        1.95996 + 2.37227 / freedom + 2.8225 / freedom**2 + 2.556 / freedom**3 + 1.59 / freedom**4
    )
