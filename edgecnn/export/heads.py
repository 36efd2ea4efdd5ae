"""Which head a model has."""

from collections.abc import Callable

import numpy as np

from edgecnn.board.head import HeadSpec
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.runtime.answers import Labels
from edgecnn.runtime.heads import RAW, kinds
from edgecnn.verification.parts import is_record
from edgecnn.verification.structure import Structure

_PROBES = 4


def choose_head(
    asked: str | None,
    probe: Callable[[int], list[Array]],
    structures: list[Structure],
    labels: Labels,
) -> HeadSpec:
    """Unless the user has `asked` for one, the outputs that `probe` gives and the labels decide."""
    outputs = probe(0)
    if asked is None:
        # Any vector passes for a head that always answers, so those come last.
        ranked = sorted(kinds().values(), key=lambda kind: kind.always_answers)
        head = next(filter(None, (kind.recognise(outputs, labels) for kind in ranked)), RAW)
        if head is RAW or labels is not None:
            return head
        vectors = np.stack([outputs[0], *(probe(seed)[0] for seed in range(1, _PROBES))])
        return RAW if is_record(vectors, structures[0]) else head
    if found := kinds()[asked].read(outputs, labels):
        return found
    shapes = ", ".join(str(list(output.shape)) for output in outputs)
    raise EdgeCNNError(
        f"{option('head', asked)} needs {kinds()[asked].layout}, but the model gives "
        f"{shapes}. Use {option('head', 'raw')}."
    )
