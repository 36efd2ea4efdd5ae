"""Whole numbers, comparisons and choices. A boolean is 0 or 1."""

from functools import partial

import numpy as np
import onnx_ir as ir
import torch

from edgecnn.graph.build import Builder
from edgecnn.graph.operators.arithmetic import binary, truncated
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.record import Kind, Operator, plain


def cast(b: Builder, x: str, to: np.dtype[np.generic]) -> str:
    """For the ends of a graph, which keep the source's types."""
    y = b.add("Cast", x, to=to)
    if to.kind != "f":
        b.types[y] = to
    return y


def _not(b: Builder, x: str) -> str:
    return b.add("Sub", 1.0, x)


def _read_cast(b: Builder, n: Call) -> str:
    to = ir.DataType(n.attrs["to"])
    if to == ir.DataType.BOOL:
        return _not(b, b.add("Equal", n.x, 0.0))
    return n.x if to.is_floating_point() or n.whole else truncated(b, n.x)


@reads("Greater", "LessOrEqual", "GreaterOrEqual", "Xor")
def _read_comparison(b: Builder, n: Call) -> str:
    x, y = b.aligned(*n.inputs)
    if n.op in ("Equal", "Xor"):
        return b.add("Equal", x, y) if n.op == "Equal" else _not(b, b.add("Equal", x, y))
    less = b.add("Less", *((x, y) if n.op in ("Less", "GreaterOrEqual") else (y, x)))
    return _not(b, less) if n.op.endswith("OrEqual") else less


@reads("And", "Or", "Not", "IsNaN")
def _read_truths(b: Builder, n: Call) -> str:
    if n.op in ("And", "Or"):
        return binary(b, "Min" if n.op == "And" else "Max", *n.inputs)
    return _not(b, n.x if n.op == "Not" else b.add("Equal", n.x, n.x))


def _read_where(b: Builder, n: Call) -> str:
    """A constant mask that puts in zeros is a product, which int8 can do."""
    mask, *sides = b.aligned(*n.inputs)
    for keeps, (x, other) in ((True, sides), (False, sides[::-1])):
        if not b.constants.keys() >= {mask, other}:
            continue
        kept, fill = b.constants[mask] == keeps, b.constants[other]
        if not np.where(kept, 0, fill).any():
            return binary(b, "Mul", x, b.constant(kept))
    return b.add("Where", mask, *sides)


@reads("Ceil")
def _read_ceil(b: Builder, n: Call) -> str:
    return b.add("Neg", b.add("Floor", b.add("Neg", n.x)))


@reads("Mod")
def _read_mod(b: Builder, n: Call) -> str:
    n.leave_to_runtime()
    x, y = b.aligned(*n.inputs)
    ratio = b.add("Div", x, y)
    times = truncated(b, ratio) if n.attrs.get("fmod") else b.add("Floor", ratio)
    return b.add("Sub", x, b.add("Mul", times, y))


_exact = partial(Operator, kind=Kind.POINTWISE, exact=True)

_exact("Equal", lambda a, x, y: (x == y).float(), read=_read_comparison)
_exact("Floor", plain(torch.floor), keeps_sign=True)
_exact("Less", lambda a, x, y: (x < y).float(), read=_read_comparison)
_exact("Round", plain(torch.round), keeps_sign=True)
_exact("Sign", plain(torch.sign), keeps_sign=True)
Operator("Cast", lambda a, x: x.to(getattr(torch, a["to"].name)), read=_read_cast, exact=True)
Operator(
    "Where",
    lambda a, mask, x, y: torch.where(mask != 0, x, y),
    Kind.POINTWISE,
    read=_read_where,
    steering=(0,),
)
