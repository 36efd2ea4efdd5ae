"""Operators on two tensors."""

import functools
from functools import partial

import torch

from edgecnn.graph.build import Builder
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.record import Kind, Operator, plain


def binary(b: Builder, op: str, x: str, y: str) -> str:
    """Brings both operands to one rank, and turns `- c` and `/ c` into `+` and `*`."""
    constants, x, y = b.graph.constants, b.real(x), b.real(y)
    if x in constants and op in ("Add", "Mul", "Max", "Min"):
        x, y = y, x
    if y in constants and op == "Sub":
        op, y = "Add", b.constant(-constants[y])
    if y in constants and op == "Div":
        op, y = "Mul", b.constant(1 / constants[y])
    x, y = b.aligned(x, y)
    x, y = (
        b.constant(float(constants[t].item())) if t in constants and constants[t].size == 1 else t
        for t in (x, y)
    )
    if y in constants and not b.shape(y):
        value = float(constants[y])
        if (op, value) in (("Add", 0), ("Mul", 1), ("Pow", 1)):
            return x
        if op == "PRelu":
            return b.add("LeakyRelu", x, alpha=value)
    return b.add(op, x, y)


def truncated(b: Builder, x: str) -> str:
    return b.add("Mul", b.add("Floor", b.add("Abs", x)), b.add("Sign", x))


@reads("Sum", "Mean")
def _read(b: Builder, n: Call) -> str:
    if n.op == "Div" and n.whole:  # the product with a reciprocal may fall just short
        return truncated(b, b.add("Div", *b.aligned(*n.inputs)))
    op = "Add" if n.op in ("Sum", "Mean") else n.op
    y = functools.reduce(lambda x, y: binary(b, op, x, y), n.inputs)
    return binary(b, "Div", y, b.constant(len(n.inputs))) if n.op == "Mean" else y


_binary = partial(Operator, kind=Kind.POINTWISE, read=_read)

_binary("Add", plain(torch.add), keeps_sign=True)
_binary("Div", plain(torch.div))
_binary("Max", plain(torch.maximum), keeps_sign=True, keeps_unit=True)
_binary("Min", plain(torch.minimum), keeps_unit=True)
_binary("Mul", plain(torch.mul), keeps_sign=True, keeps_unit=True)
_binary("Pow", plain(torch.pow))
_binary("PRelu", lambda a, x, k: torch.where(x < 0, x * k, x), passes_factor=lambda a: ())
_binary("Sub", plain(torch.sub))
