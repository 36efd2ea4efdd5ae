"""Readers for convolutions, pools and dense layers."""

import math
from typing import Any

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.frontend.arithmetic import binary
from edgecnn.graph.build import Builder
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.unsupported import Unsupported


class _Window:
    """A sliding window's settings, with a 1-D one read as a 2-D one of height 1."""

    def __init__(self, b: Builder, n: Call, kernel: list[int]) -> None:
        if n.rank not in (3, 4):
            raise Unsupported(f"with {n.rank - 2}-D kernels")
        self._b, self._n = b, n
        self.x = b.reshape(n.x, (*n.shape()[:2], *self.lift(n.shape()[2:], 1)))
        self.size = b.shape(self.x)[2:]
        self.kernel = self.lift(kernel, 1)
        self.strides = self.lift(n.attrs.get("strides", []), 1)
        self.dilations = self.lift(n.attrs.get("dilations", []), 1)
        self.reach = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    @staticmethod
    def lift(values: Any, neutral: int) -> list[int]:
        return [neutral] * (2 - len(values)) + list(values)

    def pads(self, same_totals: list[int] | None = None) -> list[int]:
        """Top, left, bottom, right."""
        mode = self._n.attrs.get("auto_pad", "NOTSET")
        if not mode.startswith("SAME"):
            pads = self._n.attrs.get("pads", []) if mode != "VALID" else []
            return self.lift(pads[: len(pads) // 2], 0) + self.lift(pads[len(pads) // 2 :], 0)
        totals = same_totals or [
            max(0, (math.ceil(size / stride) - 1) * stride + reach - size)
            for size, stride, reach in zip(self.size, self.strides, self.reach, strict=True)
        ]
        small, large = [t // 2 for t in totals], [t - t // 2 for t in totals]
        return small + large if mode == "SAME_UPPER" else large + small

    def result(self, y: str) -> str:
        shape = self._b.shape(y)
        return self._b.reshape(y, (*shape[:2], shape[3])) if self._n.rank == 3 else y


def _bias(n: Call, channels: int) -> Array:
    bias = n.optional(2)
    return np.zeros(channels, np.float32) if bias is None else bias


@reads("Conv", "ConvTranspose")
def _conv(b: Builder, n: Call) -> str:
    weight = n.constant(1)
    w = _Window(b, n, list(weight.shape[2:]))
    weight = weight.reshape(*weight.shape[:2], *w.kernel)
    attrs = {"strides": w.strides, "dilations": w.dilations, "group": n.attrs.get("group", 1)}
    if n.op == "Conv":
        return w.result(b.conv(w.x, weight, _bias(n, len(weight)), pads=w.pads(), **attrs))
    if "output_shape" in n.attrs:
        raise Unsupported("with `output_shape`")
    extra = w.lift(n.attrs.get("output_padding", []), 0)
    pads = w.pads([max(0, r + e - s) for r, e, s in zip(w.reach, extra, w.strides, strict=True)])
    bias = _bias(n, weight.shape[1] * attrs["group"])
    return w.result(b.add(n.op, w.x, weight, bias, pads=pads, output_padding=extra, **attrs))


@reads("MaxPool", "AveragePool")
def _pool(b: Builder, n: Call) -> str:
    if len(n.node.outputs) > 1 and n.node.outputs[1].uses():
        raise Unsupported("with indices")
    w = _Window(b, n, n.attrs["kernel_shape"])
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


def _ceil_pads(w: _Window, pads: list[int]) -> list[int]:
    """The extra rows and columns that ceil_mode stands for. No window starts in the end's pad."""
    extra = []
    for axis, (size, stride, reach) in enumerate(zip(w.size, w.strides, w.reach, strict=True)):
        padded = size + pads[axis] + pads[axis + 2]
        last = math.ceil((padded - reach) / stride) * stride
        extra.append(last + reach - padded if last < size + pads[axis] else 0)
    return extra


def _dilated_max(b: Builder, w: _Window, pads: list[int]) -> str:
    """Neither TensorRT nor TFLite dilates a pool. Take the maximum of shifted copies instead."""
    y = b.pad(w.x, pads, -math.inf)
    for axis, stride, dilation, reach in zip((2, 3), w.strides, w.dilations, w.reach, strict=True):
        room = b.shape(y)[axis] - reach + 1
        taps = [b.slice(y, {axis: range(i, i + room, stride)}) for i in range(0, reach, dilation)]
        y = taps[0]
        for tap in taps[1:]:
            y = b.add("Max", y, tap)
    return y


@reads("Gemm")
def _gemm(b: Builder, n: Call) -> str:
    x = b.transpose(n.x, [1, 0]) if n.attrs.get("transA") else n.x
    weight = n.constant(1) if n.attrs.get("transB") else n.constant(1).T
    if (alpha := n.attrs.get("alpha", 1.0)) != 1:
        weight = weight * alpha
    y = b.add("Linear", x, weight, np.zeros(len(weight), np.float32))
    bias = n.optional(2)
    return y if bias is None else binary(b, "Add", y, b.constant(bias * n.attrs.get("beta", 1.0)))


@reads("MatMul")
def _matmul(b: Builder, n: Call) -> str:
    if n.rank < 2 or len(n.shape(1)) < 2:
        raise Unsupported("with a vector")
    if n.is_constant(1) and len(n.shape(1)) == 2:
        weight = n.constant(1).T
        return b.add("Linear", n.x, weight, np.zeros(len(weight), np.float32))
    rank = max(n.rank, len(n.shape(1)))
    x, y = (b.reshape(t, (1,) * (rank - len(b.shape(t))) + b.shape(t)) for t in n.inputs)
    return b.add("MatMul", x, y)
