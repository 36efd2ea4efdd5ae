"""Lowerings of operators that move values without changing them."""

import itertools
import operator
from collections.abc import Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgecnn.backends.tflite.file import Kernel
from edgecnn.backends.tflite.lowering import NHWC, QUANTIZE, Layout, Lowering, in_order, lowers
from edgecnn.core.arrays import Shape
from edgecnn.graph.core import Node
from edgecnn.graph.unsupported import Unsupported

CONCATENATION = Kernel("CONCATENATION", 1, 2, "ConcatenationOptions")
GATHER = Kernel("GATHER", 1, 2, "GatherOptions")
_MIRROR_PAD = Kernel("MIRROR_PAD", 1, 2, "MirrorPadOptions")
PAD = Kernel("PAD", 1, 2)
_PADV2 = Kernel("PADV2", 1, 2)
_RESIZE_BILINEAR = Kernel("RESIZE_BILINEAR", 3, 3, "ResizeBilinearOptions")
_RESIZE_NEAREST_NEIGHBOR = Kernel("RESIZE_NEAREST_NEIGHBOR", 1, 2, "ResizeNearestNeighborOptions")
SLICE = Kernel("SLICE", 1, 2)
_STRIDED_SLICE = Kernel("STRIDED_SLICE", 1, 2, "StridedSliceOptions")


def pad(c: Lowering, x: int, pairs: Sequence[tuple[int, int]], fill: float, name: str) -> int:
    """`x`, which holds the graph's tensor `name`, with a constant around it."""
    file = c.file
    if not np.any(pairs):
        return x
    padded = file.like(x, np.add(file.shape(x), np.sum(pairs, 1)).tolist())
    if fill == 0:
        return file.operator(PAD, [x, file.ints(pairs)], padded)
    value, grid = np.nan_to_num(np.array([fill], np.float32)), None
    if c.integer:
        affine = c.quantisation.tensors[name]
        value, grid = affine.quantise(value), ([affine.scale], affine.zero_point, 0)
    return file.operator(_PADV2, [x, file.ints(pairs), file.constant(value, grid)], padded)


def cut(c: Lowering, x: int, starts: list[int], size: list[int], steps: list[int]) -> int:
    file = c.file
    if len(size) > 5:
        raise Unsupported("with more than five axes")
    if set(steps) == {1}:
        return file.operator(SLICE, [x, file.ints(starts), file.ints(size)], file.like(x, size))
    ends = [start + (n - 1) * step + 1 for start, n, step in zip(starts, size, steps, strict=True)]
    bounds = map(file.ints, (starts, ends, steps))
    return file.operator(_STRIDED_SLICE, [x, *bounds], file.like(x, size))


@lowers("Transpose", same_scale=True)
def _transpose(c: Lowering, node: Node) -> None:
    layout = c.layout(node.inputs[0])
    moved = tuple(node.attrs["perm"].index(axis) for axis in layout)
    c.place(node.output, c.get(node.inputs[0], layout), moved)


@lowers("Reshape", same_scale=True)
def _reshape(c: Lowering, node: Node) -> None:
    x = node.inputs[0]
    before, after = _reshape_layouts(c.graph.shapes[x], c.graph.shapes[node.output], c.layout(x))
    c.place(node.output, c.reshape(c.get(x, before), c.stored_shape(node.output, after)), after)


def _reshape_layouts(old: Shape, new: Shape, stored: Layout) -> tuple[Layout, Layout]:
    """Layouts for both sides in which the reshape moves nothing, as near to `stored` as can be.

    A reshape regroups axes within blocks whose sizes multiply to the same number on both sides.
    Inside a block the axes must be in order, but the blocks may be stored in any.
    """
    ends = [list(itertools.accumulate(shape, operator.mul)) for shape in (old, new)]
    cuts = sorted(set(ends[0]) & set(ends[1]))
    blocks = [
        [[axis for axis, end in enumerate(side) if low < end <= high] for side in ends]
        for low, high in itertools.pairwise([0, *cuts])
    ]
    if not old or not new:
        return in_order(len(old)), in_order(len(new))
    blocks.sort(
        key=lambda block: max((stored.index(a) for a in block[0] if old[a] > 1), default=-1)
    )
    before, after = (tuple(axis for block in blocks for axis in block[side]) for side in (0, 1))
    return _simplest(old, before, stored), _simplest(new, after, in_order(len(new)), NHWC)


def _simplest(shape: Shape, layout: Layout, *preferred: Layout) -> Layout:
    """The first of `preferred` that puts the values in the same order, or else `layout`."""

    def order(axes: Layout) -> list[int]:
        return [axis for axis in axes if shape[axis] > 1]

    return next(
        (p for p in preferred if len(p) == len(shape) and order(p) == order(layout)), layout
    )


@lowers("Concat", same_scale=True)
def _concat(c: Lowering, node: Node) -> None:
    layout = c.main_layout(node)
    inputs = [c.get(name, layout) for name in node.inputs]
    c.emit(CONCATENATION, inputs, node, layout, axis=layout.index(node.attrs["axis"]))


@lowers("Slice", same_scale=True)
def _slice(c: Lowering, node: Node) -> None:
    layout = c.layout(node.inputs[0])
    starts, steps = ([node.attrs[key][axis] for axis in layout] for key in ("starts", "steps"))
    size = c.stored_shape(node.output, layout)
    c.place(node.output, cut(c, c.get(node.inputs[0], layout), starts, size, steps), layout)


@lowers("Gather", same_scale=True)
def _gather(c: Lowering, node: Node) -> None:
    layout = c.layout(node.inputs[0])
    inputs = [c.get(node.inputs[0], layout), c.file.ints(node.attrs["indices"])]
    c.emit(GATHER, inputs, node, layout, axis=layout.index(node.attrs["axis"]))


@lowers("Pad", same_scale=True)
def _pad(c: Lowering, node: Node) -> None:
    layout, pads = c.layout(node.inputs[0]), node.attrs["pads"]
    if len(layout) > 5:
        raise Unsupported("with more than five axes")
    x, pairs = c.get(node.inputs[0], layout), [(pads[a], pads[a + len(layout)]) for a in layout]
    if node.attrs["mode"] == "reflect":
        c.emit(
            _MIRROR_PAD, [x, c.file.ints(pairs)], node, layout, mode=schema.MirrorPadMode.REFLECT
        )
    else:
        c.place(node.output, pad(c, x, pairs, node.attrs["value"], node.output), layout)


@lowers("Resize", same_scale=True)
def _resize(c: Lowering, node: Node) -> None:
    coordinates = node.attrs["coordinate_transformation_mode"]
    c.emit(
        _RESIZE_BILINEAR if node.attrs["mode"] == "linear" else _RESIZE_NEAREST_NEIGHBOR,
        [c.get(node.inputs[0], NHWC), c.file.ints(node.attrs["sizes"][2:])],
        node,
        NHWC,
        alignCorners=coordinates == "align_corners",
        halfPixelCenters=coordinates == "half_pixel",
    )


@lowers("Quantize")
def _rescale(c: Lowering, node: Node) -> None:
    layout = c.layout(node.inputs[0])
    scales = c.quantisation.tensors
    if c.integer and not (node.attrs and scales[node.inputs[0]] == scales[node.output]):
        c.emit(QUANTIZE, [c.get(node.inputs[0], layout)], node, layout)
    else:
        c.place(node.output, c.get(node.inputs[0], layout), layout)
