"""Dividing an output into the parts that are judged each on its own scale."""

from dataclasses import replace

import numpy as np

from edgecnn.board.spec import Part, Tensor
from edgecnn.core.arrays import Array
from edgecnn.runtime.head import Head
from edgecnn.verification.spans import count_spans, spans_of
from edgecnn.verification.structure import Structure

GAP = 4  # sizes this many times apart, with none between them, are different quantities
SPREAD = 8  # a smaller difference between quantities costs under three bits of a shared scale
_MOST_ORIGINS = 16  # more than this are the joined features of a backbone
_MOST_SPANS = 8  # sizes that take more slices to tell apart are uneven features, not a record


def with_parts(tensor: Tensor, values: Array, head: Head, structure: Structure) -> Tensor:
    """`values` are the output for a few images, stacked. `head` is how this output is decoded."""
    if tensor.integer:
        return replace(tensor, parts=(Part(),))
    if known := head.parts(tensor.shape):
        axis, labels, scores = known
        guessed = np.zeros_like(scores)
    else:
        found = tensor.field_axis if tensor.fields else structure.channel_axis(tensor.shape)
        if found is None:
            return replace(tensor, parts=(Part((), bool(structure.score.all())),))
        axis = found
        labels, scores, guessed = _raw(tensor, values, axis, structure)
    _, firsts = np.unique(labels, return_index=True)
    parts = tuple(
        Part(spans_of(np.flatnonzero(labels == labels[i])), bool(scores[i]), bool(guessed[i]))
        for i in sorted(firsts)
    )
    return replace(tensor, channel_axis=axis, parts=parts)


def _raw(tensor: Tensor, values: Array, axis: int, structure: Structure) -> tuple[Array, ...]:
    """A label for each index: by how it was made, by its field's gain, and then by its size."""
    origins, scores = structure.along(axis, tensor.shape)
    if len(np.unique(origins)) > _MOST_ORIGINS:
        origins = np.zeros_like(origins)
    rows = np.moveaxis(values, axis + 1, 0).reshape(len(scores), -1)
    sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64) / rows.shape[1])
    gains = np.broadcast_to(tensor.gains().ravel(), len(scores))
    made = _numbered(origins, scores)
    steps, guessed = np.zeros_like(made), np.zeros_like(scores)
    for group in (made == label for label in np.unique(made)):
        found = levels(sizes[group])
        spread = sizes[group].max() >= SPREAD * sizes[group][found == 0].max()
        if spread and count_spans(found) <= _MOST_SPANS:
            steps[group] = found
        lesser = (steps[group] < steps[group].max()) | (gains[group] < gains[group].max())
        guessed[group] = lesser & ~scores[group]
    return _numbered(made, gains, steps), scores, guessed


def _numbered(*keys: Array) -> Array:
    """One number for each combination of the keys."""
    return np.unique(np.stack(keys).astype(np.float64), axis=1, return_inverse=True)[1].ravel()


def levels(sizes: Array) -> Array:
    """For each size, how many gaps lie below it. A zero says nothing, and joins the smallest."""
    ordered = np.sort(sizes[sizes > 0])
    return np.searchsorted(ordered[1:][ordered[1:] >= GAP * ordered[:-1]], sizes, "right")
