"""GridSample, spelled out: TFLite lacks it, and so does the opset that the other targets read."""

import functools
import itertools
from functools import partial

import numpy as np

from edgecnn.graph.build import Builder
from edgecnn.graph.operators.indexing import stacked
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.record import Operator

Tap = tuple[str, str | None]  # a whole coordinate, and its weight unless that is 1
_CUBIC = -0.75


@reads("GridSample")
def _read(b: Builder, n: Call) -> str:
    """The sum, over the pixels around each point, of their values times their weights."""
    (batch, channels, *size), points = n.shape(), n.shape(1)[1:-1]
    shape = (batch, int(np.prod(points)))
    grid = b.reshape(b.add("Exact", n.inputs[1]), (*shape, len(size)))
    x = b.transpose(n.x, (0, *range(2, n.rank), 1))
    axes = [
        _taps(b, n, b.slice(grid, {2: range(index, index + 1)}), length)
        for index, length in zip(reversed(range(len(size))), size, strict=True)
    ]
    terms = []
    for taps in itertools.product(*axes):
        places = stacked(b, shape, np.arange(batch)[:, None], *(place for place, _ in taps))
        weights = [weight for _, weight in taps if weight]
        terms.append(
            functools.reduce(partial(b.add, "Mul"), [*weights, b.add("GatherND", x, places)])
        )
    y = b.transpose(functools.reduce(partial(b.add, "Add"), terms), (0, 2, 1))
    return b.reshape(y, (batch, channels, *points))


def _taps(b: Builder, n: Call, unit: str, size: int) -> list[Tap]:
    """Along one axis, for coordinates that run from -1 to 1."""
    corners, padding = n.attrs.get("align_corners", 0), n.attrs.get("padding_mode", "zeros")
    mode, span = n.attrs.get("mode", "linear").removeprefix("bi"), size - corners

    def inside(x: str) -> str:
        if padding == "reflection" and span:
            edge = (1 - corners) / 2
            x = b.add("Add", x, edge)
            turns = b.add("Round", b.add("Mul", x, 0.5 / span))
            x = b.add("Add", b.add("Abs", b.add("Add", x, b.add("Mul", turns, -2.0 * span))), -edge)
        return b.add("Clip", x, min=0.0, max=size - 1.0)

    x = b.add("Add", b.add("Mul", unit, span / 2), (size - 1) / 2)
    if padding != "zeros" and mode != "cubic":
        x = inside(x)
    taps = [(b.add("Round", x), None)] if mode == "nearest" else _around(b, x, mode == "cubic")
    kept: list[Tap] = []
    for place, weight in taps:
        near = inside(place)
        if padding == "zeros":
            shown = b.add("Relu", b.add("Sub", 1.0, b.add("Abs", b.add("Sub", place, near))))
            weight = b.add("Mul", weight, shown) if weight else shown
        kept.append((near, weight))
    return kept


def _around(b: Builder, x: str, cubic: bool) -> list[Tap]:
    below = b.add("Floor", x)
    past = b.add("Sub", x, below)
    short = b.add("Sub", 1.0, past)
    if not cubic:
        return [(below, short), (b.add("Add", below, 1.0), past)]

    def weight(t: str, *coefficients: float) -> str:
        y = b.add("Add", b.add("Mul", t, coefficients[0]), coefficients[1])
        for coefficient in coefficients[2:]:
            y = b.add("Add", b.add("Mul", y, t), coefficient)
        return y

    near, far = (_CUBIC + 2, -_CUBIC - 3, 0.0, 1.0), (_CUBIC, -2 * _CUBIC, _CUBIC, 0.0)
    weights = (weight(past, *far), weight(past, *near), weight(short, *near), weight(short, *far))
    return [(b.add("Add", below, step - 1.0), w) for step, w in enumerate(weights)]


# From here on, values are coordinates.
Operator(
    "Exact",
    lambda a, x: x,
    read=None,
    write=lambda writer, node, inputs: writer.emit("Identity", inputs, node.outputs),
    exact=True,
)
