"""Operators that move values without changing them."""

from edgecnn.graph.core import Node
from edgecnn.graph.unsupported import Unsupported
from edgecnn.lowering.layout import NHWC, reshape_layouts
from edgecnn.lowering.lower import Lowering
from edgecnn.lowering.program import Program, Tensor
from edgecnn.lowering.rules import lowers


def strided_slice(
    p: Program, x: Tensor, starts: list[int], size: list[int], steps: list[int]
) -> Tensor:
    if len(size) > 5:
        raise Unsupported("with more than five axes")
    if set(steps) == {1}:
        return p.slice(x, starts, size)
    ends = [start + (n - 1) * step + 1 for start, n, step in zip(starts, size, steps, strict=True)]
    return p.add("STRIDED_SLICE", [x, *map(p.ints, (starts, ends, steps))], p.like(x, size))


@lowers("Transpose", same_scale=True)
def _transpose(c: Lowering, node: Node) -> None:
    layout = c.layout(node.inputs[0])
    moved = tuple(node.attrs["perm"].index(axis) for axis in layout)
    c.place(node.output, c.get(node.inputs[0], layout), moved)


@lowers("Reshape", same_scale=True)
def _reshape(c: Lowering, node: Node) -> None:
    x, y = node.inputs[0], node.output
    before, after = reshape_layouts(c.graph.shapes[x], c.graph.shapes[y], c.layout(x))
    c.place(y, c.program.reshape(c.get(x, before), c.stored_shape(y, after)), after)


@lowers("Concat", same_scale=True)
def _concat(c: Lowering, node: Node) -> None:
    layout = c.main_layout(node)
    inputs = [c.get(name, layout) for name in node.inputs]
    c.emit("CONCATENATION", inputs, node, layout, axis=layout.index(node.attrs["axis"]))


@lowers("Slice", same_scale=True)
def _slice(c: Lowering, node: Node) -> None:
    layout = c.layout(node.inputs[0])
    starts, steps = ([node.attrs[key][axis] for axis in layout] for key in ("starts", "steps"))
    x, size = c.get(node.inputs[0], layout), c.stored_shape(node.output, layout)
    c.place(node.output, strided_slice(c.program, x, starts, size, steps), layout)


@lowers("Gather", same_scale=True)
def _gather(c: Lowering, node: Node) -> None:
    layout = c.layout(node.inputs[0])
    inputs = [c.get(node.inputs[0], layout), c.program.ints(node.attrs["indices"])]
    c.emit("GATHER", inputs, node, layout, axis=layout.index(node.attrs["axis"]))


@lowers("Pad", same_scale=True)
def _pad(c: Lowering, node: Node) -> None:
    layout, pads = c.layout(node.inputs[0]), node.attrs["pads"]
    if len(layout) > 5:
        raise Unsupported("with more than five axes")
    x, pairs = c.get(node.inputs[0], layout), [(pads[a], pads[a + len(layout)]) for a in layout]
    if node.attrs["mode"] == "reflect":
        c.emit("MIRROR_PAD", [x, c.program.ints(pairs)], node, layout)
    else:
        c.place(node.output, c.program.pad(x, pairs, node.attrs["value"]), layout)


@lowers("Resize", same_scale=True)
def _resize(c: Lowering, node: Node) -> None:
    kind = "RESIZE_BILINEAR" if node.attrs["mode"] == "linear" else "RESIZE_NEAREST_NEIGHBOR"
    inputs = [c.get(node.inputs[0], NHWC), c.program.ints(node.attrs["sizes"][2:])]
    c.emit(kind, inputs, node, NHWC, mode=node.attrs["coordinate_transformation_mode"])


@lowers("Quantize")
def _rescale(c: Lowering, node: Node) -> None:
    name, layout = node.inputs[0], c.layout(node.inputs[0])
    if c.integer and not (node.attrs and c.scales[name] == c.scales[node.output]):
        c.emit("QUANTIZE", [c.get(name, layout)], node, layout)
    else:
        c.place(node.output, c.get(name, layout), layout)
