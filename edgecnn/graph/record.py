"""All that the graph, the passes and calibration know about an operator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from edgecnn.core.arrays import Shape
from edgecnn.graph.reading import READERS, Reader, as_it_is

if TYPE_CHECKING:
    from edgecnn.graph.build import Builder
    from edgecnn.graph.core import Node
    from edgecnn.graph.serialize import OnnxWriter

Attrs = dict[str, Any]


class Kind(Enum):
    POINTWISE = auto()  # each value depends only on the inputs' values at the same place
    MOVE = auto()  # values change their places, and nothing else
    POOL = auto()  # each value stands for some of one channel, and stays in their range
    OTHER = auto()


@dataclass(frozen=True)
class Weighted:
    """What sets apart an operator whose inputs are `x`, a weight and a bias."""

    weight_axis: int  # of the weight, which runs over the output channels
    channel_axis: int  # of `x` and of the output
    macs: Callable[[Shape, Shape, Shape], int] = lambda x, w, y: math.prod(y) * math.prod(w[1:])


@dataclass(frozen=True)
class Operator:
    """Making one registers it. A fact that is left out costs accuracy at most, never a fault."""

    name: str
    run: Callable[..., Any]  # in torch, from the attributes and the inputs
    kind: Kind = Kind.OTHER
    weighted: Weighted | None = None

    # In ONNX. `read` is for the operator of the same name, if there is one.
    read: Reader | None = as_it_is
    as_inputs: tuple[str, ...] = ()  # the attributes that ONNX takes as inputs; "" is an absent one
    write: Callable[["OnnxWriter", "Node", list[str]], object] | None = None
    expand: Callable[["Builder", "Node"], str] | None = None  # for a backend that lacks it

    # How it treats ranges and scales.
    bounds: Callable[[Attrs], tuple[float, float]] = lambda a: (-math.inf, math.inf)
    keeps_sign: bool = False  # it gives nothing negative unless it is given something so
    keeps_unit: bool = False  # likewise for values outside 0 to 1
    # A positive factor on the first input comes out unchanged, if it is one along these axes.
    passes_factor: Callable[[Attrs], Sequence[int] | None] = lambda a: None
    gate: bool = False  # in a product, it is the side that opens and shuts the other
    sums: bool = False  # it adds up many values, and is linear in each input
    any_float: bool = True  # it can be written in fp16
    exact: bool = False  # it gives whole numbers, booleans or coordinates, which no scale may round
    steering: tuple[int, ...] = ()  # the inputs that only say which values of the others to take

    def __post_init__(self) -> None:
        OPERATORS[self.name] = self
        if self.read:
            READERS[self.name] = self.read

    def shape(self, attrs: Attrs, inputs: list[Shape]) -> Shape:
        if self.kind is Kind.POINTWISE:
            return np.broadcast_shapes(*inputs)
        return tuple(self.run(attrs, *(torch.empty(x, device="meta") for x in inputs)).shape)


OPERATORS: dict[str, Operator] = {}


def plain(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """The torch form of an operator that has no attributes."""
    return lambda a, *inputs: function(*inputs)
