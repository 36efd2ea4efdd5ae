"""Pools."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.graph.build import Builder
from edgecnn.graph.operators.arithmetic import binary
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.record import Attrs, Kind, Operator
from edgecnn.graph.scaling import compact
from edgecnn.graph.unsupported import Unsupported
from edgecnn.graph.windows import Window, along_depth, along_plane, padded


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
    if n.rank == 5:
        return _read_volume(b, n)
    w = Window(b, n, n.attrs["kernel_shape"])
    x, pads = w.x, w.pads()
    extra = _ceil_pads(w, pads) if n.attrs.get("ceil_mode") else [0, 0]
    if n.op == "LpPool" or (n.op == "AveragePool" and w.reach != w.kernel):
        return w.result(_summed(b, n, w, extra))
    attrs: dict[str, Any] = {"kernel_shape": w.kernel, "strides": w.strides}
    if n.op == "AveragePool":
        include = bool(n.attrs.get("count_include_pad"))
        if include and any(extra):  # the pads count, but what ceil_mode adds does not
            x, pads, include = b.pad(x, pads), [0, 0, 0, 0], False
        attrs["count_include_pad"] = int(include)
    pads = [*pads[:2], pads[2] + extra[0], pads[3] + extra[1]]
    if w.reach != w.kernel:
        return w.result(_dilated_max(b, w, pads))
    if w.kernel == w.strides == [1, 1]:
        return w.result(x)
    if n.op == "AveragePool" and tuple(w.kernel) == b.shape(x)[2:] and not any(pads):
        return w.result(b.add("ReduceMean", x, axes=[2, 3]))
    return w.result(b.add(n.op, x, pads=pads, **attrs))


def _read_volume(b: Builder, n: Call) -> str:
    """Each plane is pooled, and then the planes."""
    if max(n.attrs.get("dilations", [1])) == 1:
        n.leave_to_runtime()
    batch, channels, depth, *size = n.shape()
    y = _read(b, along_plane(n, b.reshape(n.x, (batch, channels * depth, *size))))
    rows, columns = b.shape(y)[2:]
    y = _read(b, along_depth(n, b.reshape(y, (batch, channels, depth, rows * columns))))
    return b.reshape(y, (*b.shape(y)[:3], rows, columns))


def _summed(b: Builder, n: Call, w: Window, extra: list[int]) -> str:
    """A pool that runtimes lack, from a depthwise convolution that adds up each window."""
    pads, channels = w.pads(), b.shape(w.x)[1]
    window = {"strides": w.strides, "dilations": w.dilations}

    def sums(x: str) -> str:
        every = [*pads[:2], pads[2] + extra[0], pads[3] + extra[1]]
        ones = np.ones((channels, 1, *w.kernel))
        return b.conv(x, ones, np.zeros(channels), pads=every, group=channels, **window)

    if n.op == "LpPool":
        p = float(n.attrs.get("p", 2))
        return b.add("Pow", sums(b.add("Pow", b.add("Abs", w.x), p)), 1 / p)
    if n.attrs.get("count_include_pad") and any(extra):
        raise Unsupported("with dilation, ceil_mode and count_include_pad, which is ambiguous")
    counted = padded(torch.ones(1, 1, *w.size), pads, n.attrs.get("count_include_pad", 0))
    counted = padded(counted, [0, 0, *extra])
    counts = F.conv2d(counted, torch.ones(1, 1, *w.kernel), None, w.strides, 0, w.dilations)
    return binary(b, "Div", sums(w.x), b.constant(compact(counts.numpy())))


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
reads("LpPool")(_read)
