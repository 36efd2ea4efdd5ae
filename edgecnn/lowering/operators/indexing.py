"""Comparisons, and operators that find indices or take them.

A result stays in the type that its kernel gives, until another operator asks for floats.
"""

from edgecnn.graph.core import Node
from edgecnn.lowering.layout import Layout, ending_with, in_order
from edgecnn.lowering.lower import Lowering
from edgecnn.lowering.operators.pointwise import broadcast_operands
from edgecnn.lowering.program import Tensor
from edgecnn.lowering.rules import lowers


@lowers("Cast Exact", floats=True)
def _cast(c: Lowering, node: Node) -> None:
    layout = c.layout(node.inputs[0])
    dtype = c.stored_type(node.attrs["to"].name) if node.op == "Cast" else "float32"
    c.place(node.output, c.program.cast(c.held(node.inputs[0], layout), dtype), layout)


@lowers("Equal Less", floats=True)
def _compare(c: Lowering, node: Node) -> None:
    layout = c.main_layout(node)
    inputs = broadcast_operands(c, node, layout)
    booleans = c.program.like(inputs[0], c.stored_shape(node.output, layout), "bool")
    c.place(node.output, c.program.add(node.op.upper(), inputs, booleans), layout)


@lowers("Where", floats=True)
def _where(c: Lowering, node: Node) -> None:
    layout = c.main_layout(node)
    mask, *sides = broadcast_operands(c, node, layout)
    c.emit("SELECT_V2", [c.program.cast(mask, "bool"), *sides], node, layout)


def _ranked(c: Lowering, name: str, layout: Layout) -> Tensor:
    """Quantised values rank as the real ones do."""
    x = c.held(name, layout)
    return x if x.quantised else c.program.cast(x, "float32")


@lowers("ArgMax", floats=True)
def _arg_max(c: Lowering, node: Node) -> None:
    p, layout, axis = c.program, c.layout(node.inputs[0]), node.attrs["axis"]
    x, place = _ranked(c, node.inputs[0], layout), layout.index(axis)
    indices = p.like(x, x.shape[:place] + x.shape[place + 1 :], "int32")
    p.add("ARG_MAX", [x, p.ints([place])], indices)
    if not node.attrs["keepdims"]:
        layout = tuple(a - (a > axis) for a in layout if a != axis)
    c.place(node.output, p.reshape(indices, c.stored_shape(node.output, layout)), layout)


@lowers("TopIndices", floats=True)
def _top_indices(c: Lowering, node: Node) -> None:
    p, layout = c.program, ending_with(c.layout(node.inputs[0]), node.attrs["axis"])
    x, shape = _ranked(c, node.inputs[0], layout), c.stored_shape(node.output, layout)
    indices = p.like(x, shape, "int32")
    p.add("TOPK_V2", [x, p.ints(node.attrs["k"])], p.like(x, shape), indices)
    c.place(node.output, indices, layout)


def _operands(c: Lowering, node: Node) -> tuple[Tensor, Tensor]:
    """The values, and their indices."""
    x, indices = ((name, in_order(len(c.graph.shapes[name]))) for name in node.inputs)
    if indices[0] in c.graph.constants:
        return c.get(*x), c.program.ints(c.graph.constants[indices[0]])
    return c.get(*x), c.program.cast(c.held(*indices), "int32")


@lowers("GatherND", same_scale=True)
def _gather_nd(c: Lowering, node: Node) -> None:
    c.emit("GATHER_ND", _operands(c, node), node, in_order(len(c.graph.shapes[node.output])))


@lowers("ScatterND", floats=True)
def _scatter_nd(c: Lowering, node: Node) -> None:
    (updates, indices), shape = _operands(c, node), node.attrs["shape"]
    c.emit("SCATTER_ND", [indices, updates, c.program.ints(shape)], node, in_order(len(shape)))
