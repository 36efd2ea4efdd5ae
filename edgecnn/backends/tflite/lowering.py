"""The state of a lowering: where each of the graph's tensors lives in the file, and in what order.

TFLite convolves NHWC and the graph is NCHW. Each tensor therefore has a `Layout`, the order in
which its axes are stored. A Transpose only changes that, and data moves only when an operator
needs an order that it does not have.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgecnn.backends.tflite.file import Kernel, ModelFile
from edgecnn.board.spec import Tensor
from edgecnn.calibration.scheme import Affine, Quantisation
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.unsupported import Objection, Unsupported

Layout = tuple[int, ...]
NHWC = (0, 2, 3, 1)

RESHAPE, TRANSPOSE = Kernel("RESHAPE", 1, 1), Kernel("TRANSPOSE", 1, 2)
QUANTIZE, _DEQUANTIZE = Kernel("QUANTIZE", 1, 2), Kernel("DEQUANTIZE", 2, 2)
_CAST = Kernel("CAST", 1, 1)

Lower = Callable[["Lowering", Node], None]


@dataclass(frozen=True)
class lowers:
    """As a decorator, it registers a lowering for `ops`, with what their int8 kernels demand."""

    ops: str
    same_scale: bool = False  # it copies or compares stored values, so both sides share a scale
    fixed: Affine | None = None  # the only scale that it can give
    fuses: bool = False  # it can apply a ReLU itself
    floats: bool = False  # it has no int8 kernel
    untabled: bool = False  # as a function of one int8 value, it beats a table

    def __call__(self, lower: Lower) -> Lower:
        for op in self.ops.split():
            LOWERINGS[op], FACTS[op] = lower, self
        return lower


LOWERINGS: dict[str, Lower] = {}
FACTS: dict[str, lowers] = {}


def fused_activation(node: Node) -> str | None:
    """TFLite's name for `node` as the last step of another operator, if it can be one."""
    if node.op == "Clip":
        return {(0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1"}.get(
            (node.attrs["min"], node.attrs["max"])
        )
    return "RELU" if node.op == "Relu" else None


def fusions(graph: Graph) -> dict[str, Node]:
    """The activation that each operator applies itself, by the tensor that is then never stored."""
    sole = graph.sole_readers()
    able = (n.output for n in graph.nodes if n.op in FACTS and FACTS[n.op].fuses)
    return {name: sole[name] for name in able if name in sole and fused_activation(sole[name])}


def in_order(rank: int) -> Layout:
    return tuple(range(rank))


@dataclass(frozen=True)
class Style:
    """Forms that suit one runtime's kernels. Each is described where it is used."""

    spells_hard_swish: bool = False
    pairs_pixels: bool = False
    transposed_axes: int = 5
    narrow_types: bool = False


_PLAIN = Style()


class Lowering:
    def __init__(
        self,
        graph: Graph,
        quantisation: Quantisation | None = None,
        floats: Collection[str] = (),
        style: Style = _PLAIN,
    ) -> None:
        self.graph, self._floats, self.style = graph, floats, style
        self.quantisation = quantisation or Quantisation()
        self.file = ModelFile()
        self.non_negative = graph.non_negative()
        self.integer = False  # whether the node at hand computes in int8
        self._fusions = fusions(graph)
        self._homes: dict[str, tuple[int, Layout]] = {}
        self._views: dict[tuple[str, Layout, bool], int] = {}

    def run(self) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """Lower every node, and describe the file's inputs and outputs."""
        self._start()
        inputs = [self._end(name, name) for name in self.graph.inputs]
        for node in self._nodes():
            self.integer = self._is_integer(node)
            self.lower(node)
        outputs = [self._end(public, name) for public, name in self.graph.outputs.items()]
        self.file.graph.inputs = [index for index, _ in inputs]
        self.file.graph.outputs = [index for index, _ in outputs]
        return tuple(tensor for _, tensor in inputs), tuple(tensor for _, tensor in outputs)

    def rehearse(self, only: Collection[str] | None = None) -> list[Objection]:
        """Lower in float, to learn which nodes cannot be, or cannot with `only` those operators."""
        self._start()
        objections = []
        for node in self._nodes():
            for name in set(self.graph.activations(node)) - self._homes.keys():  # not imported
                self.place(name, self._new(name, self.graph.shapes[name]))
            try:
                before = len(self.file.graph.operators)
                self.lower(node)
                kinds = map(self.file.kind, self.file.graph.operators[before:])
                if only and node.op != "Table" and (lacking := set(kinds) - set(only)):
                    raise Unsupported(f"which needs {min(lacking)}")
            except Unsupported as error:
                objections.append(
                    Objection(node.attrs.get("onnx", node).op, node.layer, str(error))
                )
                for name in (*node.outputs, self._result(node)):
                    self.place(name, self._new(name, self.graph.shapes[name]))
        return objections

    def lower(self, node: Node) -> None:
        if node.op not in LOWERINGS:
            raise Unsupported(node.attrs["onnx"].form if "onnx" in node.attrs else "")
        LOWERINGS[node.op](self, node)

    def layout(self, name: str) -> Layout:
        return (
            self._homes[name][1] if name in self._homes else in_order(len(self.graph.shapes[name]))
        )

    def main_layout(self, node: Node) -> Layout:
        """The layout of the node's largest activation, which is the dearest to move."""
        names = self.graph.activations(node) or [node.output]
        return self.layout(max(names, key=lambda name: math.prod(self.graph.shapes[name])))

    def stored_shape(self, name: str, layout: Layout) -> list[int]:
        return [self.graph.shapes[name][axis] for axis in layout]

    def get(self, name: str, layout: Layout) -> int:
        """The tensor in that layout, and in the type of the node at hand."""
        key = (name, layout, self.integer)
        if key not in self._views:
            make = self._constant if name in self.graph.constants else self._view
            self._views[key] = make(name, layout)
        return self._views[key]

    def held(self, name: str, layout: Layout) -> int:
        """The tensor in that layout, and in whatever type it was made."""
        if name in self.graph.constants:
            return self.get(name, layout)
        index, stored = self._homes[name]
        return self._permute(index, [stored.index(axis) for axis in layout])

    def cast(self, index: int, dtype: str) -> int:
        """Of real values, where the tensor holds rounded ones."""
        file, dtype = self.file, self._type(dtype)
        if file.is_int8(index):
            index = file.operator(_DEQUANTIZE, [index], file.unscaled(index, "float32"))
        if file.dtype(index) == dtype:
            return index
        return file.operator(_CAST, [index], file.unscaled(index, dtype))

    def place(self, name: str, index: int, layout: Layout | None = None) -> None:
        self._homes[name] = (
            index,
            in_order(len(self.file.shape(index))) if layout is None else layout,
        )

    def emit(
        self,
        kernel: Kernel,
        inputs: Sequence[int],
        node: Node,
        layout: Layout,
        shape: Sequence[int] | None = None,
        **options: Any,
    ) -> None:
        """The operator that makes the node's output. With `shape`, it works in that shape."""
        name = self._result(node)
        if fused := self._fusions.get(node.output):
            activation = getattr(schema.ActivationFunctionType, str(fused_activation(fused)))
            options["fusedActivationFunction"] = activation
        stored = self.stored_shape(name, layout)
        index = self.file.operator(kernel, inputs, self._new(name, shape or stored), **options)
        whole = math.prod(self.file.shape(index)) == math.prod(stored)  # or it is yet to be cropped
        self.place(name, self.reshape(index, stored) if whole else index, layout)

    def reshape(self, index: int, shape: Sequence[int]) -> int:
        file = self.file
        if file.shape(index) == tuple(shape):
            return index
        return file.operator(RESHAPE, [index, file.ints(shape)], file.like(index, shape))

    def result(self, node: Node) -> tuple[str, int]:
        """The name and the file's tensor of what `emit` made for the node."""
        return self._result(node), self._homes[self._result(node)][0]

    def _start(self) -> None:
        for name in self.graph.inputs:
            rank, self.integer = len(self.graph.shapes[name]), name in self.quantisation.tensors
            layout = NHWC if rank == 4 else in_order(rank)
            shape, dtype = self.stored_shape(name, layout), self.graph.types.get(name)
            index = (
                self._new(name, shape)
                if dtype is None
                else self.file.tensor(name, shape, np.dtype(self._type(dtype.name)))
            )
            self.place(name, index, layout)

    def _type(self, dtype: str) -> str:
        """TFLite Micro casts only a few types, and int64 is not among them."""
        if not self.style.narrow_types or dtype in ("bool", "int8", "int16"):
            return dtype
        return "float32" if "float" in dtype else "int32"

    def _nodes(self) -> list[Node]:
        fused = set(self._fusions.values())
        return [node for node in self.graph.nodes if node not in fused]

    def _result(self, node: Node) -> str:
        return self._fusions.get(node.output, node).output

    def _is_integer(self, node: Node) -> bool:
        if node.weighted:
            return node.output in self.quantisation.layers
        rounded = self.quantisation.tensors.keys() >= {*node.operands, self._result(node)}
        return rounded and not FACTS[node.op].floats and node.output not in self._floats

    def _grid(self, name: str) -> tuple[list[float], int, int] | None:
        if not self.integer:
            return None
        affine = self.quantisation.tensors[name]
        return [affine.scale], affine.zero_point, 0

    def _new(self, name: str, shape: Sequence[int]) -> int:
        return self.file.tensor(
            name, shape, np.int8 if self.integer else np.float32, self._grid(name)
        )

    def _constant(self, name: str, layout: Layout) -> int:
        array = self.graph.constants[name]
        array = array.transpose(layout) if array.ndim else array
        if self.integer:
            array = self.quantisation.tensors[name].quantise(array)
        return self.file.constant(array, self._grid(name))

    def _view(self, name: str, layout: Layout) -> int:
        index, stored = self._homes[name]
        if not self.integer:
            index = self.cast(index, "float32")
        elif not self.file.is_int8(index):
            rounded = self._new(name, self.file.shape(index))
            index = self.file.operator(QUANTIZE, [self.cast(index, "float32")], rounded)
        return self._permute(index, [stored.index(axis) for axis in layout])

    def _permute(self, index: int, perm: list[int]) -> int:
        file, shape = self.file, self.file.shape(index)
        result = [shape[axis] for axis in perm]
        runs: list[list[int]] = []  # axes that stay together move as one
        moving = [axis for axis in range(len(shape)) if shape[axis] > 1]
        for axis in (axis for axis in perm if axis in moving):
            if runs and moving.index(axis) == moving.index(runs[-1][-1]) + 1:
                runs[-1].append(axis)
            else:
                runs.append([axis])
        if len(runs) < 2:
            return self.reshape(index, result)
        if len(runs) > self.style.transposed_axes:
            # Moving one run to its place takes four axes, and leaves fewer runs for the rest.
            ordered = sorted(runs)
            place = next(n for n, run in enumerate(runs) if run != ordered[n])
            first = [axis for run in runs[: place + 1] for axis in run]
            first += [axis for axis in range(len(shape)) if axis not in first]
            return self._permute(self._permute(index, first), [first.index(a) for a in perm])
        if len(shape) > 4:
            index = self.reshape(index, [math.prod(shape[a] for a in run) for run in sorted(runs)])
            perm = [sorted(runs).index(run) for run in runs]
        moved = file.like(index, [file.shape(index)[axis] for axis in perm])
        return self.reshape(file.operator(TRANSPOSE, [index, file.ints(perm)], moved), result)

    def _end(self, public: str, name: str) -> tuple[int, Tensor]:
        """An input or an output. Maps stay channels-last, since turning them would cost time."""
        shape, affine = self.graph.shapes[name], self.quantisation.tensors.get(name)
        channels_last = self.layout(name) == NHWC
        self.integer = affine is not None
        fetch = self.held if name in self.graph.types else self.get
        index = fetch(name, NHWC if channels_last else in_order(len(shape)))
        self.file.graph.tensors[index].name = public
        if affine is None:
            return index, Tensor(public, shape, self.file.dtype(index), channels_last)
        return index, Tensor(public, shape, "int8", channels_last, affine.scale, affine.zero_point)
