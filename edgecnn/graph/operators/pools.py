"""Pools."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.graph.build import Builder
from edgecnn.graph.reading import Call
from edgecnn.graph.record import Attrs, Kind, Operator
from edgecnn.graph.unsupported import Unsupported
from edgecnn.graph.windows import Window, padded


def _max_pool(a: Attrs, x: Tensor) -> Tensor:
    # torch's channels-last kernel is vectorised, and several times faster even with the copies.
    x = padded(x, a["pads"], -math.inf).contiguous(memory_format=torch.channels_last)
    return F.max_pool2d(x, a["kernel_shape"], a["strides"]).contiguous()


def _average_pool(a: Attrs, x: Tensor) -> Tensor:
    def pool(values: Tensor) -> Tensor:
        return F.avg_pool2d(padded(values, a["pads"]), a["kernel_shape"], a["strides"])

    return pool(x) if a["count_include_pad"] else pool(x) / pool(torch.ones_like(x[:1, :1]))


def _read(b: Builder, n: Call) -> str:
    if any(n.used[1:]):
        raise Unsupported("with indices")
    w = Window(b, n, n.attrs["kernel_shape"])
    x, pads = w.x, w.pads()
    extra = _ceil_pads(w, pads) if n.attrs.get("ceil_mode") else [0, 0]
    attrs: dict[str, Any] = {"kernel_shape": w.kernel, "strides": w.strides}
    if n.op == "AveragePool":
        if w.reach != w.kernel:
            raise Unsupported("with dilation")
        include = bool(n.attrs.get("count_include_pad"))
        if include and any(extra):  # the pads count, but what ceil_mode adds does not
            x, pads, include = b.pad(x, pads), [0, 0, 0, 0], False
        attrs["count_include_pad"] = int(include)
    pads = [*pads[:2], pads[2] + extra[0], pads[3] + extra[1]]
    if w.reach != w.kernel:
        return w.result(_dilated_max(b, w, pads))
    if w.kernel == w.strides == [1, 1]:
        return n.x
    if n.op == "AveragePool" and tuple(w.kernel) == b.shape(x)[2:] and not any(pads):
        return w.result(b.add("ReduceMean", x, axes=[2, 3]))
    return w.result(b.add(n.op, x, pads=pads, **attrs))


def _ceil_pads(w: Window, pads: list[int]) -> list[int]:
    """The extra rows and columns that ceil_mode stands for. No window starts in the end's pad."""
    extra = []
    for axis, (size, stride, reach) in enumerate(zip(w.size, w.strides, w.reach, strict=True)):
        padded = size + pads[axis] + pads[axis + 2]
        last = math.ceil((padded - reach) / stride) * stride
        extra.append(last + reach - padded if last < size + pads[axis] else 0)
    return extra


def _dilated_max(b: Builder, w: Window, pads: list[int]) -> str:
    """Neither TensorRT nor TFLite dilates a pool. Take the maximum of shifted copies instead."""
    y = b.pad(w.x, pads, -math.inf)
    for axis, stride, dilation, reach in zip((2, 3), w.strides, w.dilations, w.reach, strict=True):
        room = b.shape(y)[axis] - reach + 1
        taps = [b.slice(y, {axis: range(i, i + room, stride)}) for i in range(0, reach, dilation)]
        y = taps[0]
        for tap in taps[1:]:
            y = b.add("Max", y, tap)
    return y


_pool = partial(
    Operator, kind=Kind.POOL, read=_read, keeps_sign=True, passes_factor=lambda a: (2, 3)
)

_pool("AveragePool", _average_pool)
_pool("MaxPool", _max_pool)
