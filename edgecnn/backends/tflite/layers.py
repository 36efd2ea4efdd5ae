"""Lowerings of convolutions, pools, dense layers and reductions."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgecnn.backends.tflite.file import Kernel
from edgecnn.backends.tflite.lowering import NHWC, Lowering, in_order, lowers
from edgecnn.backends.tflite.movement import cut, pad
from edgecnn.calibration.scheme import Affine
from edgecnn.core.arrays import Array
from edgecnn.graph.core import Node
from edgecnn.graph.unsupported import Unsupported

_BATCH_MATMUL = Kernel("BATCH_MATMUL", 1, 2, "BatchMatMulOptions")
CONV_2D = Kernel("CONV_2D", 1, 3, "Conv2DOptions")
_DEPTHWISE_CONV_2D = Kernel("DEPTHWISE_CONV_2D", 2, 3, "DepthwiseConv2DOptions")
_FULLY_CONNECTED = Kernel("FULLY_CONNECTED", 5, 5, "FullyConnectedOptions")
_LOG_SOFTMAX = Kernel("LOG_SOFTMAX", 1, 2)
_MAX_POOL_2D = Kernel("MAX_POOL_2D", 1, 2, "Pool2DOptions")
_MEAN = Kernel("MEAN", 1, 2, "ReducerOptions")
_REDUCE_MAX = Kernel("REDUCE_MAX", 1, 2, "ReducerOptions")
_SOFTMAX = Kernel("SOFTMAX", 1, 2, "SoftmaxOptions")
_SUM = Kernel("SUM", 1, 2, "ReducerOptions")
_TRANSPOSE_CONV = Kernel("TRANSPOSE_CONV", 4, 4, "TransposeConvOptions")
_GROUPED = Kernel("CONV_2D", 6, 6, "Conv2DOptions")
_FEW_CHANNELS = 4


def _weights(
    c: Lowering,
    node: Node,
    order: Sequence[int],
    channel_axis: int = 0,
    arranged: Callable[[Array], Array] = np.asarray,
) -> list[int]:
    """The layer's weight, with its axes in `order`, and its bias. Integers are then `arranged`."""
    if not c.integer:
        weight, bias = (c.graph.constants[name] for name in node.inputs[1:])
        return [c.file.constant(weight.transpose(order)), c.file.constant(bias)]
    layer = c.quantisation.layers[node.output]
    bias_scales = layer.scales * np.float32(c.quantisation.tensors[node.inputs[0]].scale)
    return [
        c.file.constant(arranged(layer.weight.transpose(order)), (layer.scales, 0, channel_axis)),
        c.file.constant(layer.bias, (bias_scales, 0, 0)),
    ]


def same_pads(size: Sequence[int], reach: Sequence[int], strides: Sequence[int]) -> list[int]:
    """Negative where the last window ends early. 2.14's XNNPACK gets SAME wrong there, so no
    real padding must compare equal."""
    totals = [
        (math.ceil(n / stride) - 1) * stride + r - n
        for n, r, stride in zip(size, reach, strides, strict=True)
    ]
    return [t // 2 for t in totals] + [t - t // 2 for t in totals]


def _is_same(c: Lowering, node: Node, reach: Sequence[int]) -> bool:
    """End pads that no window reaches do not matter, so the start and the size decide."""
    size, strides = c.graph.shapes[node.inputs[0]][2:], node.attrs["strides"]
    same_size = tuple(math.ceil(n / stride) for n, stride in zip(size, strides, strict=True))
    starts = same_pads(size, reach, strides)[:2]
    return starts == list(node.attrs["pads"][:2]) and c.graph.shapes[node.output][2:] == same_size


def _window(
    c: Lowering, node: Node, reach: Sequence[int], fill: float
) -> tuple[int, dict[str, int]]:
    """The input, padded by hand unless SAME does it, and the options that all windows have."""
    x, (top, left, bottom, right) = c.get(node.inputs[0], NHWC), node.attrs["pads"]
    same, strides = _is_same(c, node, reach), node.attrs["strides"]
    if not same:
        x = pad(c, x, [(0, 0), (top, bottom), (left, right), (0, 0)], fill, node.inputs[0])
    padding = schema.Padding.SAME if same else schema.Padding.VALID
    return x, {"padding": padding, "strideH": strides[0], "strideW": strides[1]}


@lowers("Conv", fuses=True)
def _conv(c: Lowering, node: Node) -> None:
    outputs, inputs, *kernel = c.graph.shapes[node.inputs[1]]
    groups, dilations = node.attrs["group"], node.attrs["dilations"]
    if c.style.pairs_pixels and _takes_pairs(c, node):
        _conv_on_pairs(c, node)
        return
    reach = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    x, options = _window(c, node, reach, 0)
    options |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
    if inputs == 1 and groups > 1:
        operands = [x, *_weights(c, node, (1, 2, 3, 0), 3)]
        options["depthMultiplier"] = outputs // groups
        c.emit(_DEPTHWISE_CONV_2D, operands, node, NHWC, None, **options)
    else:
        operands = [x, *_weights(c, node, NHWC)]
        c.emit(CONV_2D if groups == 1 else _GROUPED, operands, node, NHWC, None, **options)


def _takes_pairs(c: Lowering, node: Node) -> bool:
    attrs, (_, channels, _, width) = node.attrs, c.graph.shapes[node.inputs[0]]
    plain = attrs["group"] == 1 and attrs["dilations"] == [1, 1] and attrs["strides"][1] == 2
    narrow = channels <= _FEW_CHANNELS and c.graph.shapes[node.inputs[1]][3] > 1
    return c.integer and plain and narrow and width % 2 == 0


def _conv_on_pairs(c: Lowering, node: Node) -> None:
    """A kernel takes each tap's channels eight at a time, so it wastes most of its work on a
    picture. Two neighbouring pixels read as one halve the taps, with no copy and the same sums."""
    batch, channels, rows, columns = c.graph.shapes[node.inputs[0]]
    top, left, bottom, _ = node.attrs["pads"]

    def paired(weight: Array) -> Array:
        spare = (left % 2, (left + weight.shape[2]) % 2)
        return np.pad(weight, ((0, 0), (0, 0), spare, (0, 0))).reshape(
            *weight.shape[:2], -1, 2 * channels
        )

    weights, before = _weights(c, node, NHWC, arranged=paired), (left + 1) // 2
    after = c.graph.shapes[node.output][3] + c.file.shape(weights[0])[2] - 1 - before - columns // 2
    x = c.reshape(c.get(node.inputs[0], NHWC), (batch, rows, columns // 2, 2 * channels))
    if after < 0:  # the last columns are never read
        x = cut(c, x, [0] * 4, [batch, rows, columns // 2 + after, 2 * channels], [1] * 4)
    x = pad(c, x, [(0, 0), (top, bottom), (before, max(after, 0)), (0, 0)], 0, node.inputs[0])
    options = {"strideH": node.attrs["strides"][0], "strideW": 1, "padding": schema.Padding.VALID}
    c.emit(
        CONV_2D, [x, *weights], node, NHWC, None, dilationHFactor=1, dilationWFactor=1, **options
    )


@lowers("ConvTranspose", fuses=True)
def _conv_transpose(c: Lowering, node: Node) -> None:
    pads, strides = node.attrs["pads"], node.attrs["strides"]
    size, kernel = c.graph.shapes[node.inputs[0]][2:], c.graph.shapes[node.inputs[1]][2:]
    batch, rows, columns, channels = wanted = c.stored_shape(node.output, NHWC)
    same = [rows, columns] == [n * stride for n, stride in zip(size, strides, strict=True)]
    same = same and same_pads((rows, columns), kernel, strides) == pads
    if not same:  # compute all of it, and crop
        rows, columns = rows + pads[0] + pads[2], columns + pads[1] + pads[3]
    shape = [batch, rows, columns, channels]
    weight, bias = _weights(c, node, (1, 2, 3, 0))
    operands = [c.file.ints(shape), weight, c.get(node.inputs[0], NHWC), bias]
    options = {"strideH": strides[0], "strideW": strides[1]}
    options["padding"] = schema.Padding.SAME if same else schema.Padding.VALID
    c.emit(_TRANSPOSE_CONV, operands, node, NHWC, shape, **options)
    if shape != wanted:
        name, index = c.result(node)
        c.place(name, cut(c, index, [0, *pads[:2], 0], wanted, [1] * 4), NHWC)


@lowers("MaxPool", same_scale=True)
def _max_pool(c: Lowering, node: Node) -> None:
    rows, columns = node.attrs["kernel_shape"]
    # XNNPACK takes only padding with zero, which cannot win where nothing is negative.
    x, options = _window(
        c, node, (rows, columns), 0 if node.inputs[0] in c.non_negative else -math.inf
    )
    if rows == columns == 1:
        size = c.stored_shape(node.output, NHWC)
        c.place(node.output, cut(c, x, [0] * 4, size, [1, *node.attrs["strides"], 1]), NHWC)
    else:
        c.emit(
            _MAX_POOL_2D, [x], node, NHWC, None, filterHeight=rows, filterWidth=columns, **options
        )


@lowers("Linear", fuses=True)
def _linear(c: Lowering, node: Node) -> None:
    last = len(c.layout(node.inputs[0])) - 1
    layout = (*(axis for axis in c.layout(node.inputs[0]) if axis != last), last)
    operands = [c.get(node.inputs[0], layout), *_weights(c, node, (0, 1))]
    c.emit(_FULLY_CONNECTED, operands, node, layout, keepNumDims=True)


@lowers("MatMul")
def _matmul(c: Lowering, node: Node) -> None:
    layout = in_order(len(c.graph.shapes[node.output]))
    if len(layout) > 5:
        raise Unsupported("with more than five axes")
    swapped = (*layout[:-2], layout[-1], layout[-2])
    first, second = node.inputs
    adjoint = c.layout(second) == swapped  # the kernel reads its second operand that way anyway
    operands = [c.get(first, layout), c.get(second, swapped if adjoint else layout)]
    c.emit(_BATCH_MATMUL, operands, node, layout, adjY=adjoint)


@lowers("ReduceMean ReduceSum")
@lowers("ReduceMax", same_scale=True)
def _reduce(c: Lowering, node: Node) -> None:
    op = {"ReduceMean": _MEAN, "ReduceSum": _SUM, "ReduceMax": _REDUCE_MAX}[node.op]
    layout = c.layout(node.inputs[0])
    axes = c.file.ints(sorted(layout.index(axis) for axis in node.attrs["axes"]))
    c.emit(op, [c.get(node.inputs[0], layout), axes], node, layout, keepDims=True)


@lowers("Softmax", fixed=Affine(1 / 256, -128))
@lowers("LogSoftmax", fixed=Affine(16 / 256, 127))
def _softmax(c: Lowering, node: Node) -> None:
    axis = node.attrs["axis"]
    layout = (*(a for a in c.layout(node.inputs[0]) if a != axis), axis)
    op, options = (_SOFTMAX, {"beta": 1.0}) if node.op == "Softmax" else (_LOG_SOFTMAX, {})
    c.emit(op, [c.get(node.inputs[0], layout)], node, layout, None, **options)
