"""Finding indices, and reading and writing values at them."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from torch import Tensor

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.core import Node
from edgecnn.graph.operators.movement import broadcast, gather
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.record import Attrs, Operator
from edgecnn.graph.serialize import OnnxWriter
from edgecnn.graph.unsupported import Unsupported

_MOST_SLICES = 8


def _gather_nd(a: Attrs, x: Tensor, places: Tensor) -> Tensor:
    return x[places.long().unbind(-1)]


def _scatter_nd(a: Attrs, updates: Tensor, places: Tensor) -> Tensor:
    zeros = updates.new_zeros(a["shape"])
    return zeros.index_put(places.long().unbind(-1), updates, accumulate=True)


def _top_indices(a: Attrs, x: Tensor) -> Tensor:
    order = x.sort(dim=a["axis"], descending=True, stable=True).indices
    return order.narrow(a["axis"], 0, a["k"]).float()


def _write_gather_nd(writer: OnnxWriter, node: Node, inputs: list[str]) -> None:
    places = writer.emit("Cast", inputs[1:], [f"{node.output}.places"], to=onnx.TensorProto.INT64)
    writer.emit("GatherND", [inputs[0], places], node.outputs)


def stacked(b: Builder, shape: Sequence[int], *coordinates: str | Array) -> str:
    """Places for GatherND. An array among `coordinates` only has to broadcast to `shape`."""
    columns = [
        b.reshape(x if isinstance(x, str) else b.constant(np.broadcast_to(x, shape)), (*shape, 1))
        for x in coordinates
    ]
    return b.add("Concat", *columns, axis=len(shape)) if len(columns) > 1 else columns[0]


def _from_start(b: Builder, indices: str, sizes: Sequence[int]) -> str:
    """ONNX counts a negative index from the end, and TFLite refuses it. `sizes` run along the
    last axis."""
    ends = b.constant(np.array(sizes, np.float32).squeeze())
    return b.add("Add", indices, b.add("Mul", *b.aligned(b.add("Less", indices, 0.0), ends)))


def _along(b: Builder, indices: str, axis: int) -> str:
    """The places that GatherElements and ScatterElements mean."""
    grid: list[str | Array] = list(np.indices(b.shape(indices), sparse=True))
    grid[axis] = indices
    return stacked(b, b.shape(indices), *grid)


def _constant_places(n: Call) -> tuple[Array, ...]:
    """As numpy indexes."""
    indices = n.constant(1)
    if n.op.endswith("Elements"):
        grid: list[Array] = list(np.indices(indices.shape))
        return (*grid[: n.axis()], indices, *grid[n.axis() + 1 :])
    batches = np.indices(indices.shape[:-1])[: n.attrs.get("batch_dims", 0)]
    return (*batches, *np.moveaxis(indices, -1, 0))


def _places(b: Builder, n: Call) -> str:
    n.leave_to_runtime()
    if n.op.endswith("Elements"):
        return _along(b, _from_start(b, n.inputs[1], [n.shape()[n.axis()]]), n.axis())
    (*shape, depth), batches = n.shape(1), n.attrs.get("batch_dims", 0)
    places = _from_start(b, n.inputs[1], n.shape()[batches : batches + depth])
    if not batches:
        return places
    return b.add("Concat", np.stack(list(np.indices(shape)[:batches]), -1), places, axis=len(shape))


@reads("Gather")
def _read_gather(b: Builder, n: Call) -> str:
    axis, shape = n.axis(), n.shape()
    if n.is_constant(1):
        y = gather(b, n.x, axis, n.constant(1).ravel() % shape[axis])
    else:
        n.leave_to_runtime()
        order = [axis, *range(axis), *range(axis + 1, n.rank)]
        places = b.reshape(_from_start(b, n.inputs[1], [shape[axis]]), (math.prod(n.shape(1)), 1))
        y = b.add("GatherND", b.transpose(n.x, order), places)
        y = b.transpose(y, np.argsort(order).tolist())
    return b.reshape(y, (*shape[:axis], *n.shape(1), *shape[axis + 1 :]))


@reads("GatherElements")
def _read_gather_nd(b: Builder, n: Call) -> str:
    if not n.is_constant(1):
        return b.add("GatherND", n.x, _places(b, n))
    places = _constant_places(n)
    first, rest = n.shape()[: len(places)], n.shape()[len(places) :]
    flat = np.ravel_multi_index(places, first, "wrap")
    y = gather(b, b.reshape(n.x, (math.prod(first), *rest)), 0, np.ravel(flat))
    return b.reshape(y, (*np.shape(flat), *rest))


@reads("ScatterElements")
def _read_scatter(b: Builder, n: Call) -> str:
    reduction, updates = n.attrs.get("reduction", "none"), n.inputs[2]
    if reduction == "none" and n.is_constant(1):
        return _assigned(b, n.x, _constant_places(n), updates)
    if reduction not in ("none", "add"):
        raise Unsupported(f"that takes the {reduction} of what it writes")
    places = _places(b, n)
    written = b.add("ScatterND", updates, places, shape=n.shape())
    if reduction == "add":
        return b.add("Add", n.x, written)
    counts = b.add("ScatterND", np.ones(n.shape(2)), places, shape=n.shape())
    return b.add("Where", counts, b.add("Div", written, b.add("Max", counts, 1.0)), n.x)


def _assigned(b: Builder, x: str, places: tuple[Array, ...], updates: str) -> str:
    """`x[places] = updates`, from slices where the places make up whole layers of one axis."""
    shape, count = b.shape(x), math.prod(b.shape(updates))
    source = np.full(shape, -1)
    source[places] = np.arange(count).reshape(b.shape(updates))
    flat = b.reshape(updates, (count,))
    for axis in range(len(shape)):
        layers = np.moveaxis(source >= 0, axis, 0).reshape(shape[axis], -1)
        runs = np.split(np.arange(shape[axis]), np.flatnonzero(np.diff(layers[:, 0])) + 1)
        if (layers == layers[:, :1]).all() and len(runs) <= _MOST_SLICES:
            taken = source.compress(layers[:, 0], axis)
            new = b.reshape(gather(b, flat, 0, taken.ravel()), taken.shape)
            ranks = layers[:, 0].cumsum() - 1
            parts = [
                gather(b, new, axis, ranks[run]) if layers[run[0], 0] else gather(b, x, axis, run)
                for run in runs
            ]
            return b.add("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]
    both = b.add("Concat", flat, b.reshape(x, (source.size,)), axis=0)
    indices = np.where(source.ravel() >= 0, source.ravel(), count + np.arange(source.size))
    return b.reshape(gather(b, both, 0, indices), shape)


@reads("ArgMin")
def _read_arg_max(b: Builder, n: Call) -> str:
    x, axis = b.add("Neg", n.x) if n.op == "ArgMin" else n.x, n.axis()
    keepdims, last = bool(n.attrs.get("keepdims", 1)), n.shape()[axis] - 1
    if not n.attrs.get("select_last_index"):
        return b.add("ArgMax", x, axis=axis, keepdims=keepdims)
    backwards = gather(b, x, axis, np.arange(last, -1, -1))
    return b.add("Sub", float(last), b.add("ArgMax", backwards, axis=axis, keepdims=keepdims))


@reads("TopK")
def _read_top_k(b: Builder, n: Call) -> list[str]:
    x, axis = n.x if n.attrs.get("largest", 1) else b.add("Neg", n.x), n.axis(-1)
    indices = b.add("TopIndices", x, axis=axis, k=int(n.constant(1).item()))
    return [b.add("GatherND", n.x, _along(b, indices, axis)), indices]


@reads("OneHot")
def _read_one_hot(b: Builder, n: Call) -> str:
    n.leave_to_runtime()
    depth, (off, on) = int(n.constant(1).item()), n.constant(2).tolist()
    axis, shape = n.attrs.get("axis", -1) % (n.rank + 1), n.shape()
    x = b.reshape(_from_start(b, n.x, [depth]), (*shape[:axis], 1, *shape[axis:]))
    classes = b.constant(np.arange(depth).reshape(-1, *[1] * (n.rank - axis)))
    return b.add("Where", b.add("Equal", *b.aligned(x, classes)), float(on), float(off))


@reads("Expand", "Tile")
def _read_repeat(b: Builder, n: Call) -> str:
    given = tuple(n.constant(1).tolist())
    if n.op == "Tile":
        return broadcast(b, n.x, np.multiply(n.shape(), given).tolist())
    return broadcast(b, n.x, np.broadcast_shapes(n.shape(), given))


Operator(
    "ArgMax",
    lambda a, x: x.argmax(a["axis"], a["keepdims"]).float(),
    read=_read_arg_max,
    exact=True,
)
Operator(
    "GatherND",
    _gather_nd,
    read=_read_gather_nd,
    write=_write_gather_nd,
    keeps_sign=True,
    steering=(1,),
)
# It adds the updates to zeros.
Operator("ScatterND", _scatter_nd, read=_read_scatter, steering=(1,))
Operator("TopIndices", _top_indices, read=None, exact=True)
