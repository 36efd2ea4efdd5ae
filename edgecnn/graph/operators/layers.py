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
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.record import Attrs, Operator, Weighted, plain
from edgecnn.graph.serialize import OnnxWriter
from edgecnn.graph.unsupported import Unsupported
from edgecnn.graph.windows import Window, padded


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
    w = Window(b, n, list(weight.shape[2:]))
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


@reads("Gemm")
def _read_gemm(b: Builder, n: Call) -> str:
    x = b.transpose(n.x, [1, 0]) if n.attrs.get("transA") else n.x
    weight = n.constant(1) if n.attrs.get("transB") else n.constant(1).T
    if (alpha := n.attrs.get("alpha", 1.0)) != 1:
        weight = weight * alpha
    y = b.add("Linear", x, weight, np.zeros(len(weight), np.float32))
    bias = n.optional(2)
    return y if bias is None else binary(b, "Add", y, b.constant(bias * n.attrs.get("beta", 1.0)))


def _read_matmul(b: Builder, n: Call) -> str:
    if n.rank < 2 or len(n.shape(1)) < 2:
        raise Unsupported("with a vector")
    if n.is_constant(1) and len(n.shape(1)) == 2:
        weight = n.constant(1).T
        return b.add("Linear", n.x, weight, np.zeros(len(weight), np.float32))
    rank = max(n.rank, len(n.shape(1)))
    x, y = (b.reshape(t, (1,) * (rank - len(b.shape(t))) + b.shape(t)) for t in n.inputs)
    return b.add("MatMul", x, y)


def _write_linear(writer: OnnxWriter, node: Node, inputs: list[str]) -> str:
    if len(writer.graph.shapes[node.output]) == 2:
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
