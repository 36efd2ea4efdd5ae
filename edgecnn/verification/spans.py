"""Sets of indices as the few slices that a person would write for them."""

from collections.abc import Sequence

import numpy as np

from edgecnn.board.spec import Spans
from edgecnn.core.arrays import Array

_LONGEST_STEP = 32


def spans_of(indices: Sequence[int] | Array) -> Spans:
    """`indices` are in order."""
    every = np.asarray(indices)
    best = _runs(every, 1)
    for step in range(2, _LONGEST_STEP + 1):
        if len(best) <= 2:
            break
        found = [run for rest in range(step) for run in _runs(every[every % step == rest], step)]
        best = min(best, sorted(found), key=len)
    return tuple(best)


def _runs(indices: Array, step: int) -> list[tuple[int, ...]]:
    pieces = np.split(indices, np.flatnonzero(np.diff(indices) != step) + 1)
    return [(int(p[0]), int(p[-1]) + 1, step if len(p) > 1 else 1) for p in pieces if len(p)]


def count_spans(labels: Array) -> int:
    """How many slices it takes to tell the labels apart: few for a record, many for features."""
    return sum(len(spans_of(np.flatnonzero(labels == label))) for label in np.unique(labels))


def sliced(name: str, axis: int, spans: Spans) -> str:
    """Such as `output[:, 4:9]`, or `output[:, 5:56:3 and 4:5]`."""
    texts = (":".join(map(str, span[:2] if span[2] == 1 else span)) for span in spans)
    return f"{name}[{':, ' * axis}{' and '.join(texts)}]"
