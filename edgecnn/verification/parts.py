"""The quantities in an output: the parts that are judged each on its own scale, and the groups of
them that can share one int8 scale."""

from dataclasses import dataclass, replace

import numpy as np

from edgecnn.board.spec import Part, Tensor
from edgecnn.core.arrays import Array
from edgecnn.runtime.head import Head
from edgecnn.verification.spans import count_spans, spans_of
from edgecnn.verification.structure import Structure

_GAP = 4  # sizes this many times apart, with none between them, are different quantities
_SPREAD = 8  # a smaller difference between quantities costs under three bits of a shared scale
_TO_SCORES = 2  # a spread: further images may widen it until the scores' steps are too coarse
_MOST_ORIGINS = 16  # more than this are the joined features of a backbone
# Sizes that take more slices to tell apart are uneven features, and not a record.
_MOST_SPANS, _MOST_SPANS_TO_CUT, _MOST_SPANS_OF_SCORES = 8, 32, 4096


@dataclass(frozen=True)
class Quantities:
    """For each index of `axis`: the numbers of its part and of its group, whether it is a score,
    and whether only its size sets it apart. Without an axis, there is one entry for the whole."""

    axis: int | None
    part: Array
    group: Array
    scores: Array
    guessed: Array

    def groups(self) -> dict[int, Array]:
        return _indices_by(self.group)

    def described(self, tensor: Tensor, held: Array | slice = slice(None)) -> Tensor:
        """With its parts, for a tensor that holds those indices."""
        scores, guessed = self.scores[held], self.guessed[held]
        parts = (
            Part(
                () if self.axis is None else spans_of(at), bool(scores[at[0]]), bool(guessed[at[0]])
            )
            for at in _indices_by(self.part[held]).values()
        )
        return replace(tensor, channel_axis=self.axis or 0, parts=tuple(parts))


def _indices_by(labels: Array) -> dict[int, Array]:
    return {label: np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())}


def quantities_in(
    tensor: Tensor, values: Array, head: Head, structure: Structure, axes: range
) -> Quantities:
    """`values` are the output for a few images, stacked. `head` is how this output is decoded.
    It may be cut along one of the `axes`."""
    if not tensor.integer and (known := head.parts(tensor.shape)):
        axis, labels, scores = known
        mixes = axis in axes and bool(head.quantities) and not head.output
        return Quantities(axis, labels, labels * mixes, scores, np.zeros_like(scores))
    ranges = None if head.decodes else _by_range(tensor, values, structure, axes)
    along = ranges[0] if ranges else structure.channel_axis(tensor.shape)
    if along is None or tensor.integer:
        one, score = np.zeros(1, int), not tensor.integer and structure.score.all()
        return Quantities(None, one, one, np.array([score]), one.astype(bool))
    peaks = ranges[1] if ranges else np.ones(tensor.shape[along])
    labels, scores, guessed = _raw(tensor, values, along, structure, peaks)
    return Quantities(along, labels, _numbered(peaks), scores, guessed)


def _by_range(
    tensor: Tensor, values: Array, structure: Structure, axes: range
) -> tuple[int, Array] | None:
    """The axis along which the ranges differ most, if they differ enough, and for each index the
    peak of its group."""
    best, widest = None, 0.0
    for axis in axes:
        _, scores = structure.along(axis, tensor.shape)
        ranges = _ranges(values, axis, scores)
        # The graph knows its scores even where the other ranges leave no gap down to them.
        for labels, least, most in (
            (np.where(scores, -1, _levels(ranges)), _SPREAD, _MOST_SPANS_TO_CUT),
            (scores, _TO_SCORES, _MOST_SPANS_OF_SCORES),
        ):
            peaks = np.zeros(len(labels))
            for indices in _indices_by(labels).values():
                peaks[indices] = ranges[indices].max()
            spread = peaks.max() / peaks.min()
            if spread >= max(widest, least) and count_spans(labels) <= most:
                best, widest = (axis, peaks), spread
                break
    return best


def _ranges(values: Array, axis: int, scores: Array) -> Array:
    """The largest magnitude at each index.

    A score that stayed low may still reach 1. So may what looks like one, beside larger values.
    """
    others = tuple(a for a in range(values.ndim) if a != axis + 1)
    low, high = values.min(others), values.max(others)
    peaks = np.maximum(-low, high)
    alike = np.where((low >= 0) & (high <= 1), min(float(peaks.max()), 1) or 1, peaks)
    return np.where(scores, 1, alike)


def _raw(
    tensor: Tensor, values: Array, axis: int, structure: Structure, peaks: Array
) -> tuple[Array, ...]:
    """A label for each index: by how it was made, by its group's peak, and then by its size."""
    origins, scores = structure.along(axis, tensor.shape)
    if len(np.unique(origins)) > _MOST_ORIGINS:
        origins = np.zeros_like(origins)
    rows = np.moveaxis(values, axis + 1, 0).reshape(len(scores), -1)
    sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64) / rows.shape[1])
    made = _numbered(origins, scores)
    steps, guessed = np.zeros_like(made), np.zeros_like(scores)
    for group in (made == label for label in np.unique(made)):
        found = _levels(sizes[group])
        spread = sizes[group].max() >= _SPREAD * sizes[group][found == 0].max()
        if spread and count_spans(found) <= _MOST_SPANS:
            steps[group] = found
        lesser = (steps[group] < steps[group].max()) | (peaks[group] < peaks[group].max())
        guessed[group] = lesser & ~scores[group]
    return _numbered(made, peaks, steps), scores, guessed


def _numbered(*keys: Array) -> Array:
    """One number for each combination of the keys."""
    return np.unique(np.stack(keys).astype(np.float64), axis=1, return_inverse=True)[1].ravel()


def _levels(sizes: Array) -> Array:
    """For each size, how many gaps lie below it. A zero says nothing, and joins the smallest."""
    ordered = np.sort(sizes[sizes > 0])
    return np.searchsorted(ordered[1:][ordered[1:] >= _GAP * ordered[:-1]], sizes, "right")
