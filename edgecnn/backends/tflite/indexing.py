"""Lowerings of comparisons, and of operators that find indices or take them.

A result stays in the type that its kernel gives, until another operator asks for floats.
"""

from ai_edge_litert import schema_py_generated as schema

from edgecnn.backends.tflite.file import Kernel
from edgecnn.backends.tflite.lowering import Lowering, in_order, lowers
from edgecnn.backends.tflite.pointwise import broadcast_operands
from edgecnn.graph.core import Node

_ARG_MAX = Kernel("ARG_MAX", 1, 2, "ArgMaxOptions")
_COMPARISONS = {"Equal": Kernel("EQUAL", 1, 1), "Less": Kernel("LESS", 1, 1)}
_GATHER_ND = Kernel("GATHER_ND", 1, 1)
_SCATTER_ND = Kernel("SCATTER_ND", 1, 1)
_SELECT = Kernel("SELECT_V2", 1, 1)
_TOPK = Kernel("TOPK_V2", 1, 2)


@lowers("Cast Exact", floats=True)
def _cast(c: Lowering, node: Node) -> None:
    layout = c.layout(node.inputs[0])
    dtype = node.attrs["to"].name if node.op == "Cast" else "float32"
    c.place(node.output, c.cast(c.held(node.inputs[0], layout), dtype), layout)


@lowers("Equal Less", floats=True)
def _compare(c: Lowering, node: Node) -> None:
    layout = c.main_layout(node)
    inputs = broadcast_operands(c, node, layout)
    truths = c.file.unscaled(inputs[0], "bool", c.stored_shape(node.output, layout))
    c.place(node.output, c.file.operator(_COMPARISONS[node.op], inputs, truths), layout)


@lowers("Where", floats=True)
def _where(c: Lowering, node: Node) -> None:
    layout = c.main_layout(node)
    mask, *sides = broadcast_operands(c, node, layout)
    c.emit(_SELECT, [c.cast(mask, "bool"), *sides], node, layout)


def _ranked(c: Lowering, name: str, layout: tuple[int, ...]) -> int:
    """Rounded values rank as the real ones do."""
    x = c.held(name, layout)
    return x if c.file.is_int8(x) else c.cast(x, "float32")


@lowers("ArgMax", floats=True)
def _arg_max(c: Lowering, node: Node) -> None:
    layout, axis = c.layout(node.inputs[0]), node.attrs["axis"]
    x, place = _ranked(c, node.inputs[0], layout), layout.index(axis)
    indices = c.file.unscaled(x, "int32", c.file.shape(x)[:place] + c.file.shape(x)[place + 1 :])
    c.file.operator(
        _ARG_MAX, [x, c.file.ints([place])], indices, outputType=schema.TensorType.INT32
    )
    if not node.attrs["keepdims"]:
        layout = tuple(a - (a > axis) for a in layout if a != axis)
    c.place(node.output, c.reshape(indices, c.stored_shape(node.output, layout)), layout)


@lowers("TopIndices", floats=True)
def _top_indices(c: Lowering, node: Node) -> None:
    axis, file = node.attrs["axis"], c.file
    layout = (*(a for a in c.layout(node.inputs[0]) if a != axis), axis)
    x, shape = _ranked(c, node.inputs[0], layout), c.stored_shape(node.output, layout)
    indices = file.unscaled(x, "int32", shape)
    file.operator(_TOPK, [x, file.ints(node.attrs["k"])], file.like(x, shape), indices)
    c.place(node.output, indices, layout)


def _operands(c: Lowering, node: Node) -> tuple[int, int]:
    """The values, and their places."""
    x, places = ((name, in_order(len(c.graph.shapes[name]))) for name in node.inputs)
    if places[0] in c.graph.constants:
        return c.get(*x), c.file.ints(c.graph.constants[places[0]])
    return c.get(*x), c.cast(c.held(*places), "int32")


@lowers("GatherND", same_scale=True)
def _gather_nd(c: Lowering, node: Node) -> None:
    c.emit(_GATHER_ND, _operands(c, node), node, in_order(len(c.graph.shapes[node.output])))


@lowers("ScatterND", floats=True)
def _scatter_nd(c: Lowering, node: Node) -> None:
    (updates, places), shape = _operands(c, node), node.attrs["shape"]
    c.emit(_SCATTER_ND, [places, updates, c.file.ints(shape)], node, in_order(len(shape)))
