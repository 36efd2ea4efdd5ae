"""Constant offsets in raw outputs, such as the 1000 of a pressure from 1000 to 1008.

An offset is no signal. It also takes up most of an int8 range, which has to reach to zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edgecnn.board.manifest import Manifest
from edgecnn.calibration.mixed_precision import crowds, distance_from_zero
from edgecnn.core.arrays import Array
from edgecnn.runtime.heads import head_for
from edgecnn.verification.sqnr import Runs, views


@dataclass(frozen=True)
class Offsets:
    """By the outputs' indices, for those that have any. The `crowded` ones are so far from zero
    that int8 would leave them few levels."""

    values: dict[int, Array] = field(default_factory=dict)
    crowded: frozenset[int] = frozenset()

    @staticmethod
    def of(manifest: Manifest, *runs: Runs) -> "Offsets":
        """A channel has one if it is further from zero than it is wide, over all the `runs`. The
        first gives its value. A head that decodes has its answers judged instead."""
        values, crowded = dict[int, Array](), set[int]()
        for index, tensor in enumerate(manifest.outputs):
            if tensor.integer or (head := head_for(manifest, index)).decodes:
                continue
            for view in (view for view in views(tensor, head) if not view.part.scores):
                samples = [view.of(run[index]) for run in runs]
                every = np.concatenate(samples)
                distances = distance_from_zero(every.min((0, 2)), every.max((0, 2)))
                if not (distances > 1).any():
                    continue
                means = np.where(distances > 1, samples[0].mean((0, 2), np.float64), 0)
                found = values.setdefault(index, np.zeros(tensor.shape, np.float32))
                if view.axis is None:
                    found[...] = means[0]
                else:
                    np.moveaxis(found, view.axis, -1)[..., view.indices] = means
                if crowds(distances):
                    crowded.add(index)
        return Offsets(values, frozenset(crowded))

    def removed_from(self, runs: Runs) -> Sequence[Array]:
        return [y - self.values[i] if i in self.values else y for i, y in enumerate(runs)]
