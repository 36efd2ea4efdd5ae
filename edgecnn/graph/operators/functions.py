"""Functions of one value."""

import math
from functools import partial

import torch
from torch.nn import functional as F

from edgecnn.graph.build import Builder
from edgecnn.graph.core import Node
from edgecnn.graph.reading import Call
from edgecnn.graph.record import Attrs, Kind, Operator, plain


def _read_clip(b: Builder, n: Call) -> str:
    low, high = (
        default if bound is None else float(bound.item())
        for bound, default in ((n.optional(1), -math.inf), (n.optional(2), math.inf))
    )
    return b.add("Relu", n.x) if low == 0 and high > 1e38 else b.add("Clip", n.x, min=low, max=high)


def _expand_gelu(b: Builder, node: Node) -> str:
    """In the pattern that runtimes fuse again."""
    x = node.inputs[0]
    if node.attrs["approximate"] == "tanh":
        cubic = b.add("Add", x, b.add("Mul", b.add("Pow", x, 3.0), 0.044715))
        step = b.add("Tanh", b.add("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        step = b.add("Erf", b.add("Div", x, math.sqrt(2)))
    return b.add("Mul", b.add("Mul", x, b.add("Add", step, 1.0)), 0.5)


def _expand_hard_swish(b: Builder, node: Node) -> str:
    return b.add("Mul", *node.inputs, b.add("HardSigmoid", *node.inputs, alpha=1 / 6, beta=0.5))


def _hard_sigmoid(a: Attrs, x: torch.Tensor) -> torch.Tensor:
    return (x * float(a.get("alpha", 0.2)) + float(a.get("beta", 0.5))).clamp(0, 1)


def given_bounds(a: Attrs) -> tuple[float, float]:
    return (-128 - a["zero_point"]) * a["scale"], (127 - a["zero_point"]) * a["scale"]


_function = partial(Operator, kind=Kind.POINTWISE)
_positive = partial(_function, bounds=lambda a: (0, math.inf))
_gate = partial(_function, bounds=lambda a: (0, 1), gate=True)

_positive("Abs", plain(torch.abs), passes_factor=lambda a: ())
_function(
    "Clip",
    lambda a, x: x.clamp(a["min"], a["max"]),
    read=_read_clip,
    as_inputs=("min", "max"),
    bounds=lambda a: (a["min"], a["max"]),
)
_function("Cos", plain(torch.cos))
_function("Elu", lambda a, x: F.elu(x, a.get("alpha", 1.0)))
_function("Erf", plain(torch.erf))
_positive("Exp", plain(torch.exp))
_function(
    "Gelu",
    lambda a, x: F.gelu(x, approximate=a["approximate"]),
    read=lambda b, n: b.add("Gelu", n.x, approximate=n.attrs.get("approximate", "none")),
    expand=_expand_gelu,
)
_gate("HardSigmoid", _hard_sigmoid)
_function("HardSwish", plain(F.hardswish), expand=_expand_hard_swish)
_function(
    "LeakyRelu", lambda a, x: F.leaky_relu(x, a.get("alpha", 0.01)), passes_factor=lambda a: ()
)
_function("Log", plain(torch.log))
_function("Neg", plain(torch.neg), passes_factor=lambda a: ())
_positive("Relu", plain(torch.relu), keeps_unit=True, passes_factor=lambda a: ())
_gate("Sigmoid", plain(torch.sigmoid))
_function("Sin", plain(torch.sin))
_positive("Softplus", plain(F.softplus))
_positive("Sqrt", plain(torch.sqrt), keeps_unit=True)
_function("Tanh", plain(torch.tanh))

_function("Table", lambda a, x: a["function"](x), read=None, gate=True)  # any other, rounded once
# Marks a place where values are rounded to a new scale. It has attributes if the source gave that.
Operator(
    "Quantize",
    lambda a, x: x.clamp(*given_bounds(a)) if a else x,
    read=None,
    keeps_sign=True,
    passes_factor=lambda a: None if a else (),
)
