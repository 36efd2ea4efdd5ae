"""What each of the graph's operators computes, in torch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

Attrs = dict[str, Any]


def _pad(x: Tensor, pads: list[int], value: float = 0.0, mode: str = "constant") -> Tensor:
    """ONNX lists every start and then every end. torch lists pairs, from the last axis back."""
    count = len(pads) // 2
    pairs = [pads[axis + side] for axis in reversed(range(count)) for side in (0, count)]
    if not any(pairs):
        return x
    if mode == "constant":
        return F.pad(x, pairs, value=value)
    return F.pad(x, pairs[:4], "replicate" if mode == "edge" else mode)


def _conv(a: Attrs, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    pads = a["pads"]
    if weight.shape == (x.shape[1], 1, 1, 1) == (a["group"], 1, 1, 1) and a["strides"] == [1, 1]:
        y = _pad(x, pads) * weight[:, 0]  # many times faster than torch's kernel for this
        return y if bias is None else y.add_(bias[:, None, None])
    if pads[:2] != pads[2:]:
        x, pads = _pad(x, pads), [0, 0]
    return F.conv2d(x, weight, bias, a["strides"], pads[:2], a["dilations"], a["group"])


def _conv_transpose(a: Attrs, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    top, left, bottom, right = a["pads"]
    y = F.conv_transpose2d(
        x, weight, bias, a["strides"], 0, a["output_padding"], a["group"], a["dilations"]
    )
    return y[..., top : y.shape[2] - bottom, left : y.shape[3] - right]


def _max_pool(a: Attrs, x: Tensor) -> Tensor:
    # torch's channels-last kernel is vectorised, and several times faster even with the copies.
    x = _pad(x, a["pads"], -math.inf).contiguous(memory_format=torch.channels_last)
    return F.max_pool2d(x, a["kernel_shape"], a["strides"]).contiguous()


def _average_pool(a: Attrs, x: Tensor) -> Tensor:
    def pool(values: Tensor) -> Tensor:
        return F.avg_pool2d(_pad(values, a["pads"]), a["kernel_shape"], a["strides"])

    return pool(x) if a["count_include_pad"] else pool(x) / pool(torch.ones_like(x[:1, :1]))


def _resize(a: Attrs, x: Tensor) -> Tensor:
    size, coordinates = a["sizes"][2:], a["coordinate_transformation_mode"]
    if a["mode"] == "linear" and coordinates != "asymmetric":
        return F.interpolate(x, size, mode="bilinear", align_corners=coordinates == "align_corners")
    for axis, new in enumerate(size, 2):
        old = x.shape[axis]
        steps = torch.arange(new, device=x.device) * old
        below = x.index_select(axis, steps // new)
        if a["mode"] == "linear":
            above = x.index_select(axis, (steps // new + 1).clamp(max=old - 1))
            below = below.lerp(above, (steps % new / new).reshape(-1, *[1] * (3 - axis)))
        x = below
    return x


def _slice(a: Attrs, x: Tensor) -> Tensor:
    return x[tuple(map(slice, a["starts"], a["ends"], a["steps"]))]


def _concat(a: Attrs, *inputs: Tensor) -> Tensor:
    return torch.cat(inputs, a["axis"])


def _gather(a: Attrs, x: Tensor) -> Tensor:
    return x.index_select(a["axis"], torch.tensor(a["indices"], device=x.device))


def _plain(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, *inputs: function(*inputs)


# Each output value depends only on the input values at the same place.
POINTWISE: dict[str, Callable[..., Tensor]] = {
    "Abs": _plain(torch.abs),
    "Add": _plain(torch.add),
    "Clip": lambda a, x: x.clamp(a["min"], a["max"]),
    "Div": _plain(torch.div),
    "Elu": lambda a, x: F.elu(x, a.get("alpha", 1.0)),
    "Erf": _plain(torch.erf),
    "Exp": _plain(torch.exp),
    "Gelu": lambda a, x: F.gelu(x, approximate=a["approximate"]),
    "HardSigmoid": lambda a, x: (x * a.get("alpha", 0.2) + a.get("beta", 0.5)).clamp(0, 1),
    "HardSwish": _plain(F.hardswish),
    "LeakyRelu": lambda a, x: F.leaky_relu(x, a.get("alpha", 0.01)),
    "Log": _plain(torch.log),
    "Max": _plain(torch.maximum),
    "Min": _plain(torch.minimum),
    "Mul": _plain(torch.mul),
    "Neg": _plain(torch.neg),
    "PRelu": lambda a, x, slope: torch.where(x < 0, x * slope, x),
    "Pow": _plain(torch.pow),
    "Relu": _plain(torch.relu),
    "Sigmoid": _plain(torch.sigmoid),
    "Softplus": _plain(F.softplus),
    "Sqrt": _plain(torch.sqrt),
    "Sub": _plain(torch.sub),
    "Table": lambda a, x: a["function"](x),
    "Tanh": _plain(torch.tanh),
}

_OTHERS: dict[str, Callable[..., Tensor]] = {
    "AveragePool": _average_pool,
    "Concat": _concat,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gather": _gather,
    "Linear": _plain(F.linear),
    "LogSoftmax": lambda a, x: x.log_softmax(a["axis"]),
    "MatMul": _plain(torch.matmul),
    "MaxPool": _max_pool,
    "Pad": lambda a, x: _pad(x, a["pads"], a["value"], a["mode"]),
    "Quantize": lambda a, x: x,  # marks a place where values are rounded to a new scale
    "ReduceMax": lambda a, x: x.amax(a["axes"], keepdim=True),
    "ReduceMean": lambda a, x: x.mean(a["axes"], keepdim=True),
    "ReduceSum": lambda a, x: x.sum(a["axes"], keepdim=True),
    "Reshape": lambda a, x: x.reshape(a["shape"]),
    "Resize": _resize,
    "Slice": _slice,
    "Softmax": lambda a, x: x.softmax(a["axis"]),
    "Transpose": lambda a, x: x.permute(a["perm"]),
}
OPERATORS = POINTWISE | _OTHERS
MOVES = ("Concat", "Gather", "Reshape", "Slice", "Transpose")  # these change no value


def output_shape(op: str, attrs: Attrs, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    if op in POINTWISE:
        return np.broadcast_shapes(*shapes)
    placeholders = [torch.empty(shape, device="meta") for shape in shapes]
    return tuple(OPERATORS[op](attrs, *placeholders).shape)
