"""Choosing each scale by the error that it causes in the outputs.

A narrower range rounds more finely and clips more. Rounding errors are independent, and add in
power. Those of clipping share a sign, so within a channel they add in amplitude.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from edgecnn.calibration.gradients import Probe, by_channel, channel_axis, trace
from edgecnn.calibration.scheme import Affine, Grid, Scheme, never_clipped, rounded_tensors
from edgecnn.calibration.statistics import Extent
from edgecnn.calibration.survey import Survey
from edgecnn.core.arrays import Array

_BINS = 128
_WIDEST = 2  # times what was seen
_TAIL_START = 0.75
_NARROWEST = 1 / 16  # past this, a gradient no longer tells what clipping does


def covering_scales(scheme: Scheme, extents: dict[str, Extent]) -> dict[str, Affine]:
    """The scales that clip nothing that was seen."""
    scales: dict[str, Affine] = {}
    for group in scheme.groups:
        fixed = next((scheme.fixed[name] for name in group if name in scheme.fixed), None)
        scales |= dict.fromkeys(
            group, fixed or Affine.covering(*_bounds(group, extents), scheme.grid)
        )
    return scales


def best_scales(survey: Survey, probe: Probe) -> dict[str, Affine]:
    """A side that saturates is left alone: its extent already ends where values stop mattering."""
    (graph, scheme), extents, saturations = survey.form, survey.useful, survey.saturations
    whole = never_clipped(graph, scheme)
    errors = {
        (group, names): _Errors(*_bounds(group, extents))
        for group, names in zip(scheme.groups, rounded_tensors(graph, scheme), strict=True)
        if whole.isdisjoint(group)
    }
    wanted = {name for _, names in errors for name in names}
    for traced in trace(graph, wanted, probe, "Choosing the ranges"):
        for (_, names), error in errors.items():
            for name in names:
                error.add(*traced[name], channel_axis(graph, name))
    scales = covering_scales(scheme, extents)
    for (group, _), error in errors.items():
        if error.influence > 0:
            flat = [saturations[name] for name in group if name in saturations]
            low, high = (any(math.isfinite(bounds[side]) for bounds in flat) for side in (0, 1))
            scales |= dict.fromkeys(group, error.best(scheme.grid, low, high))
    return scales


def _bounds(group: Sequence[str], extents: dict[str, Extent]) -> tuple[float, float]:
    lows, highs = zip(*(extents[name].bounds for name in group), strict=True)
    return min(*lows, 0.0), max(*highs, 0.0)


class _Errors:
    """For one scale: the noise of rounding per squared step, and that of clipping at each edge."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high, self.width = low, high, max(high - low, 1e-12) / _BINS
        self.influence = 0.0
        self.below, self.above = np.zeros((2, _BINS + 1))
        self.lows: list[float] = []
        self.highs: list[float] = []

    def add(self, x: Tensor, gradient: Tensor, axis: int) -> None:
        x, gradient = by_channel(x, axis), by_channel(gradient, axis)
        # No value is off by more than itself, however strongly a dead channel is amplified.
        share = x.div(self.width / 8).clamp_(-1, 1)
        self.influence += float(share.mul_(gradient).square_().sum())
        self.lows.append(max(float(x.min()), self.low))
        self.highs.append(float(x.max()))
        bins = x.sub(self.low).div_(self.width).clamp_(0, _BINS - 1).long()
        sums = torch.zeros(len(x), _BINS).scatter_add_(1, bins, gradient)
        self.below += self._clipped(sums)
        self.above += self._clipped(sums.flip(1))

    def _clipped(self, sums: Tensor) -> Array:
        """The noise of moving all that lies before each edge to that edge."""
        passed = sums.cumsum(1)
        moved = (passed.cumsum(1) - passed / 2) * self.width
        return np.concatenate([[0], moved.square().sum(0).numpy()])

    def best(self, grid: Grid, keep_low: bool, keep_high: bool) -> Affine:
        span = self.width * _BINS
        steps = np.arange(_BINS * _WIDEST + 1) * self.width
        depths, heights = (
            steps[steps <= bound * _WIDEST + 1e-12] for bound in (-self.low, self.high)
        )
        depths = np.array([-self.low]) if keep_low else depths
        heights = np.array([self.high]) if keep_high else heights
        if grid == "symmetric":
            depths = heights = steps[steps >= max(depths[0], heights[0])]
        else:
            depths, heights = (side.ravel() for side in np.meshgrid(depths, heights))
        noise = ((depths + heights) / 255) ** 2 / 12 * self.influence
        noise += self._expected(self.below, -self.low, np.negative(self.lows), depths)
        noise += self._expected(self.above, self.high, np.array(self.highs), heights)
        index = np.argmin(np.where(depths + heights >= _NARROWEST * span, noise, np.inf))
        return Affine.covering(-float(depths[index]), float(heights[index]), grid)

    def _expected(self, seen: Array, bound: float, peaks: Array, limits: Array) -> Array:
        """The noise of clipping one side at each of `limits`, on images yet to come.

        Some of those will go further than any so far. Past its upper quartile, the images' peaks
        are taken to thin out exponentially, and the noise falls no faster than they do.
        """
        edges = bound - self.width * np.arange(_BINS + 1)
        seen = np.maximum.accumulate(seen)  # errors may cancel, but clipping more is not safer
        noise = np.interp(limits, edges[::-1], seen[::-1])
        start = np.quantile(peaks, _TAIL_START)
        decay = np.mean(peaks[peaks >= start] - start)
        if decay < self.width:
            return np.asarray(noise)
        first = np.interp(start, edges[::-1], seen[::-1])
        tail = first * np.exp(np.minimum(start - limits, 0) / decay)
        return np.asarray(np.maximum(noise, tail))
