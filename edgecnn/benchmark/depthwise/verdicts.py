"""From times to a speed-up, a verdict and a sentence of advice."""

import math
from collections.abc import Sequence

import numpy as np

from edgecnn.benchmark.results import Row
from edgecnn.benchmark.statistics import Estimate, median
from edgecnn.benchmark.wording import block_name
from edgecnn.core.arrays import Array
from edgecnn.core.errors import option

_LEAST_CHANGE = 1.1
_MOST_OF_IT = 2 / 3
_WIDEST = 1.25


def speed_up(dense: Array, separable: Array) -> Estimate:
    """From each round's cost of the two. Noise can put a cost, which is a difference, below 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(separable > 0, np.maximum(dense, 0) / separable, math.inf)
    return median(ratios)


def verdict(measured: Estimate, predicted: float) -> str:
    """An interval may reach into the next band only if it is narrow."""

    def band(value: float) -> str:
        if value < 1 / _LEAST_CHANGE:
            return "slower"
        if value <= _LEAST_CHANGE:
            return "no gain"
        return "shows up" if value - 1 >= _MOST_OF_IT * (predicted - 1) else "partly"

    low, high, found = measured.low, measured.high, band(measured.value)
    if not 0 < low <= high < math.inf:
        return "inconclusive"
    if band(low) == band(high):
        return found
    wrong_side = found != "no gain" and low <= 1 <= high
    return "inconclusive" if high > low * _WIDEST or wrong_side else found


def advice(rows: Sequence[Row], where: str) -> str:
    """`where` completes "On ..."."""
    known = [row for row in rows if row.verdict != "inconclusive"]
    if len(known) * 2 <= len(rows):
        return (
            f"On {where}, the times varied too much to tell whether separable convolutions pay: "
            f"stop other work there, and try again with a longer {option('duration')}."
        )
    paying = [row for row in known if row.verdict in ("shows up", "partly")]
    if not paying:
        return (
            f"On {where}, separable convolutions do not pay: they run at {_span(known)} the speed "
            "of dense ones, so use them only to save weights."
        )
    start = f"On {where}, separable convolutions run at {_span(paying)} the speed of dense ones"
    if others := [block_name(row) for row in known if row not in paying]:
        return (
            f"{start} for some shapes, but gain nothing for {'; '.join(others)}: keep those dense."
        )
    if sum(row.verdict == "shows up" for row in known) * 2 > len(known):
        return f"{start}, mostly close to what their MACs predict: use them."
    return (
        f"{start}, often well short of what their MACs predict: use them, but choose between "
        "models by their time and not by their MACs."
    )


def _span(rows: Sequence[Row]) -> str:
    values = sorted(row.measured or 0 for row in rows)
    return (
        " to ".join(dict.fromkeys(f"{value:.1f}" for value in (values[0], values[-1]))) + " times"
    )
