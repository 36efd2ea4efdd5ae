"""Convolutions, dense layers and matrix products."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.core import Node
from edgecnn.graph.operators.arithmetic import binary
from edgecnn.graph.operators.movement import gather
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.record import Attrs, Operator, Weighted, plain
from edgecnn.graph.serialize import OnnxWriter
from edgecnn.graph.windows import Window, along_depth, along_plane, halves, padded


def _conv(a: Attrs, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    pads = a["pads"]
    if weight.shape == (x.shape[1], 1, 1, 1) == (a["group"], 1, 1, 1) and a["strides"] == [1, 1]:
        y = padded(x, pads) * weight[:, 0]  # many times faster than torch's kernel for this
        return y if bias is None else y.add_(bias[:, None, None])
    if pads[:2] != pads[2:]:
        x, pads = padded(x, pads), [0, 0]
    return F.conv2d(x, weight, bias, a["strides"], pads[:2], a["dilations"], a["group"])


def _conv_transpose(a: Attrs, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    top, left, bottom, right = a["pads"]
    y = F.conv_transpose2d(
        x, weight, bias, a["strides"], 0, a["output_padding"], a["group"], a["dilations"]
    )
    return y[..., top : y.shape[2] - bottom, left : y.shape[3] - right]


def _bias(n: Call, channels: int) -> Array:
    bias = n.optional(2)
    return np.zeros(channels, np.float32) if bias is None else bias


def _read_conv(b: Builder, n: Call) -> str:
    weight = n.constant(1)
    if n.op == "Conv" and n.rank == 5:
        return _read_volume(b, n)
    w = Window(b, n, list(weight.shape[2:]))
    weight = weight.reshape(*weight.shape[:2], *w.kernel)
    attrs = {"strides": w.strides, "dilations": w.dilations, "group": n.attrs.get("group", 1)}
    if n.op == "Conv":
        return w.result(b.conv(w.x, weight, _bias(n, len(weight)), pads=w.pads(), **attrs))
    extra = w.lift(n.attrs.get("output_padding", []), 0)
    totals = [max(0, r + e - s) for r, e, s in zip(w.reach, extra, w.strides, strict=True)]
    pads = w.pads(totals)
    if "output_shape" in n.attrs:
        full = (np.array(w.size) - 1) * w.strides + w.reach + extra
        surplus = full - w.lift(n.attrs["output_shape"][2 - n.rank :], 1)
        extra = (extra - surplus.clip(max=0)).tolist()
        pads = halves(surplus.clip(min=0).tolist(), n.attrs.get("auto_pad") == "SAME_UPPER")
    bias = _bias(n, weight.shape[1] * attrs["group"])
    return w.result(b.add(n.op, w.x, weight, bias, pads=pads, output_padding=extra, **attrs))


def _read_volume(b: Builder, n: Call) -> str:
    """A 3-D convolution as a 2-D one: depth joins the batch, and its taps join the channels."""
    n.leave_to_runtime()
    (batch, channels, depth, *size), weight = n.shape(), n.constant(1)
    planes = b.reshape(n.x, (batch, channels, depth, math.prod(size)))
    w = Window(b, along_depth(n, planes), [weight.shape[2], 1])
    planes = b.pad(planes, w.pads())
    starts = np.arange(0, b.shape(planes)[2] - w.reach[0] + 1, w.strides[0])
    taps = gather(b, planes, 2, np.add.outer(starts, range(0, w.reach[0], w.dilations[0])).ravel())
    taps = b.reshape(taps, (batch, channels, len(starts), weight.shape[2] * math.prod(size)))
    flat = weight.reshape(len(weight), -1, *weight.shape[3:])
    maps = (batch * len(starts), channels * weight.shape[2], *size)
    x = b.reshape(b.transpose(taps, (0, 2, 1, 3)), maps)
    y = _read_conv(b, along_plane(n, x, b.constant(flat), *n.inputs[2:]))
    y = b.reshape(y, (batch, len(starts), *b.shape(y)[1:]))
    return b.transpose(y, (0, 2, 1, 3, 4))


def product(b: Builder, x: str, y: str) -> str:
    """Of two matrices, or stacks of them. A single constant one makes it a dense layer."""
    if y in b.constants and len(b.shape(y)) == 2:
        return b.linear(x, b.constants[b.real(y)].T)
    if x in b.constants and len(b.shape(x)) == 2:
        return b.linear(y, b.constants[b.real(x)], -2)
    return b.add("MatMul", *b.aligned(x, y))


def _turned(b: Builder, x: str) -> str:
    *stack, rows, columns = range(len(b.shape(x)))
    return b.transpose(x, [*stack, columns, rows])


@reads("Gemm")
def _read_gemm(b: Builder, n: Call) -> str:
    x, y = (
        _turned(b, name) if n.attrs.get(key) else name
        for name, key in zip(n.inputs, ("transA", "transB"), strict=False)
    )
    y = binary(b, "Mul", product(b, x, y), b.constant(n.attrs.get("alpha", 1.0)))
    if len(n.inputs) < 3 or not n.inputs[2]:
        return y
    beta = n.attrs.get("beta", 1.0)
    if n.is_constant(2):
        return binary(b, "Add", y, b.constant(n.constant(2) * beta))
    return binary(b, "Add", y, binary(b, "Mul", n.inputs[2], b.constant(beta)))


def _read_matmul(b: Builder, n: Call) -> str:
    """A vector counts as a matrix with one row on the left, and with one column on the right."""
    row, column = n.rank == 1, len(n.shape(1)) == 1
    y = product(
        b,
        b.reshape(n.x, (1, *n.shape()) if row else n.shape()),
        b.reshape(n.inputs[1], (*n.shape(1), 1) if column else n.shape(1)),
    )
    *stack, rows, columns = b.shape(y)
    kept = (size for size, added in ((rows, row), (columns, column)) if not added)
    return b.reshape(y, (*stack, *kept))


def _write_linear(writer: OnnxWriter, node: Node, inputs: list[str]) -> str:
    """TensorRT adds a Gemm's bias in a layer without a name, which nothing could pin to fp32."""
    if len(writer.graph.shapes[node.output]) == 2 and node.output not in writer.fp32_layers:
        return writer.emit("Gemm", inputs, node.outputs, transB=1)
    x, weight, bias = inputs
    weight = writer.emit("Transpose", [weight], [f"{node.output}.matrix"], perm=[1, 0])
    product = writer.emit("MatMul", [x, weight], [f"{node.output}.product"])
    return writer.emit("Add", [product, bias], node.outputs)


Operator("Conv", _conv, weighted=Weighted(0, 1), read=_read_conv, sums=True)
Operator(
    "ConvTranspose",
    _conv_transpose,
    weighted=Weighted(1, 1, lambda x, w, y: math.prod(x) * math.prod(w[1:])),
    read=_read_conv,
)
Operator(
    "Linear", plain(F.linear), weighted=Weighted(0, -1), read=None, write=_write_linear, sums=True
)
Operator("MatMul", plain(torch.matmul), read=_read_matmul, sums=True)
