"""The order in which a tensor's axes are stored.

The graph is NCHW, and the program convolves NHWC. A Transpose only changes a tensor's layout, and
data moves only when an operator needs an order that the tensor does not have.
"""

import itertools
import math
import operator
from collections.abc import Sequence

from edgecnn.core.arrays import Shape
from edgecnn.lowering.program import Program, Tensor

Layout = tuple[int, ...]
NHWC = (0, 2, 3, 1)


def in_order(rank: int) -> Layout:
    return tuple(range(rank))


def ending_with(layout: Layout, axis: int) -> Layout:
    return (*(other for other in layout if other != axis), axis)


def permute(program: Program, x: Tensor, perm: Sequence[int], most_axes: int) -> Tensor:
    """With no transpose if only axes of size 1 move, and with none of more than `most_axes`."""
    shape, result = x.shape, [x.shape[axis] for axis in perm]
    runs: list[list[int]] = []  # axes that stay together move as one
    moving = [axis for axis in range(len(shape)) if shape[axis] > 1]
    for axis in (axis for axis in perm if axis in moving):
        if runs and moving.index(axis) == moving.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    if len(runs) < 2:
        return program.reshape(x, result)
    ordered = sorted(runs)
    if len(runs) > most_axes:
        # Moving one run to its place takes four axes, and leaves fewer runs for the rest.
        place = next(n for n, run in enumerate(runs) if run != ordered[n])
        first = [axis for run in runs[: place + 1] for axis in run]
        first += [axis for axis in range(len(shape)) if axis not in first]
        x = permute(program, x, first, most_axes)
        return permute(program, x, [first.index(axis) for axis in perm], most_axes)
    if len(shape) > 4:
        x = program.reshape(x, [math.prod(shape[axis] for axis in run) for run in ordered])
        perm = [ordered.index(run) for run in runs]
    return program.reshape(program.transpose(x, perm), result)


def reshape_layouts(old: Shape, new: Shape, stored: Layout) -> tuple[Layout, Layout]:
    """Layouts for both sides in which the reshape moves nothing, as near to `stored` as can be.

    A reshape regroups axes within blocks whose sizes multiply to the same number on both sides.
    Inside a block the axes must be in order, but the blocks may be stored in any.
    """
    ends = [list(itertools.accumulate(shape, operator.mul)) for shape in (old, new)]
    cuts = sorted(set(ends[0]) & set(ends[1]))
    blocks = [
        [[axis for axis, end in enumerate(side) if low < end <= high] for side in ends]
        for low, high in itertools.pairwise([0, *cuts])
    ]
    if not old or not new:
        return in_order(len(old)), in_order(len(new))
    blocks.sort(
        key=lambda block: max((stored.index(a) for a in block[0] if old[a] > 1), default=-1)
    )
    before, after = (tuple(axis for block in blocks for axis in block[side]) for side in (0, 1))
    return _simplest(old, before, stored), _simplest(new, after, in_order(len(new)), NHWC)


def _simplest(shape: Shape, layout: Layout, *preferred: Layout) -> Layout:
    """The first of `preferred` that puts the values in the same order, or else `layout`."""

    def order(axes: Layout) -> list[int]:
        return [axis for axis in axes if shape[axis] > 1]

    return next(
        (p for p in preferred if len(p) == len(shape) and order(p) == order(layout)), layout
    )
