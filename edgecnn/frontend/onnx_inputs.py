"""An ONNX file's inputs, with every size settled and in the form that bundles describe."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from edgecnn.board.spec import Tensor
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError, UsageError, option

Sizes = list[int | None]  # None is left open
_NHWC, _NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


@dataclass(frozen=True)
class OnnxInput:
    """Pictures are described as NCHW, even if the file has them `turned`, and bytes as floats."""

    value: ir.Value
    tensor: Tensor
    dtype: np.dtype[Any]
    turned: bool

    def as_declared(self, array: Array) -> Array:
        if self.dtype.kind in "iu" and not self.tensor.integer:
            array = np.rint(array).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return np.asarray(array.transpose(_NHWC) if self.turned else array, self.dtype, "C")

    def restate(self, model: ir.Model) -> None:
        """Changes `model` to take `tensor`."""
        graph, old = model.graph, self.value
        if self.dtype.kind in "iu" and not self.tensor.integer:
            old.dtype = ir.DataType.FLOAT
            for value in (value for node in graph for value in node.outputs):
                value.type = (
                    None if value.dtype == ir.DataType.from_numpy(self.dtype) else value.type
                )
        if self.turned:
            first = ir.Value(
                name=old.name,
                type=old.type,
                shape=old.shape and ir.Shape([old.shape[a] for a in _NCHW]),
            )
            turn = ir.node("Transpose", [first], {"perm": list(_NHWC)})
            turn.outputs[0].name = f"{old.name}.nhwc"
            old.replace_all_uses_with(turn.outputs[0])
            graph.inputs[graph.inputs.index(old)] = first
            graph.insert_before(graph[0], turn)


def read_inputs(
    model: ir.Model, file: Path, given: Mapping[str, Shape], usual: Mapping[str, Shape]
) -> list[OnnxInput]:
    values = [value for value in model.graph.inputs if not value.is_initializer()]
    names = [str(value.name) for value in values]
    if not values:
        raise EdgeCNNError(f"'{file}' has no input. Export it again.")
    for name in given.keys() - ({*names, ""} if len(names) == 1 else set(names)):
        raise UsageError(
            f"'{file}' takes {', '.join(names)}. Name one of those, as in "
            f"{option('input_shape', f'{names[0]}=1,3,224,224')}."
            + (f" It has no '{name}'." if name else "")
        )
    if len(names) == 1:
        given, usual = (
            dict.fromkeys(names, *each.values()) if len(each) == 1 else each
            for each in (given, usual)
        )
    return [
        _input(value, f"'{file}'", given.get(name), usual.get(name), len(names) == 1)
        for value, name in zip(values, names, strict=True)
    ]


def _input(
    value: ir.Value, file: str, given: Shape | None, usual: Shape | None, alone: bool
) -> OnnxInput:
    name, kind = str(value.name), value.dtype
    if not isinstance(value.type, ir.TensorType) or kind is None or kind.numpy().kind not in "biuf":
        raise EdgeCNNError(
            f"{file} takes '{name}' as {value.type}. Export it with arrays of numbers."
        )
    rank = len(value.shape if value.shape is not None else given or usual or ())
    sizes = value.shape if value.shape is not None else [None] * (rank or 4)
    declared: Sizes = [size if isinstance(size, int) and size > 0 else None for size in sizes]
    dtype = kind.numpy()
    real = dtype.kind == "f" or (dtype.kind in "iu" and dtype.itemsize <= 2)
    turned = alone and real and rank == 4 and declared[3] in (1, 3) and declared[1] not in (1, 3)
    if usual and len(usual) > len(declared):
        usual = usual[1:]  # each sample has its own batch axis
    if turned:
        declared = [declared[axis] for axis in _NCHW]
        given, usual = (
            tuple(s[axis] for axis in _NCHW)
            if s and len(s) == 4 and s[1] != declared[1] == s[3]
            else s
            for s in (given, usual)
        )
    where = file if alone else f"The input '{name}' of {file}"
    shape = _settled(where, "" if alone else f"{name}=", declared, given, usual)
    return OnnxInput(value, Tensor(name, shape, "float32" if real else dtype.name), dtype, turned)


def _settled(
    where: str, prefix: str, declared: Sizes, given: Shape | None, usual: Shape | None
) -> Shape:
    def agrees(shape: Shape) -> bool:
        same = (size in (None, other) for size, other in zip(declared, shape, strict=False))
        return len(shape) == len(declared) and all(same)

    text = ",".join(str(size or "N") for size in declared)
    if given is not None and not agrees(given):
        raise UsageError(
            f"{where} takes only {text}. Leave out {option('input_shape')}, or make it agree."
        )
    if given is not None or None not in declared[1:]:
        return given or tuple(size or 1 for size in declared)
    if usual and agrees(shape := (declared[0] or 1, *usual[1:])):
        return shape
    example = ",".join(str(size or (224 if axis else 1)) for axis, size in enumerate(declared))
    raise UsageError(
        f"{where} takes any size ({text}). Choose one, such as "
        f"{option('input_shape', prefix + example)}."
    )
