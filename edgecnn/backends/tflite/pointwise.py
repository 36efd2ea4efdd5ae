"""Lowerings of arithmetic and activations."""

from typing import Any

import numpy as np
import torch

from edgecnn.backends.tflite.lowering import LOWERINGS, Lowering, lowers
from edgecnn.backends.tflite.scheme import fused_activation
from edgecnn.graph.core import Node
from edgecnn.graph.unsupported import Unsupported

_BINARY = {
    **{"Add": "ADD", "Sub": "SUB", "Mul": "MUL", "Div": "DIV", "Pow": "POW"},
    **{"Max": "MAXIMUM", "Min": "MINIMUM", "PRelu": "PRELU"},
}
_UNARY = {
    **{"Sigmoid": "LOGISTIC", "Tanh": "TANH", "HardSwish": "HARD_SWISH", "Gelu": "GELU"},
    **{"LeakyRelu": "LEAKY_RELU", "Abs": "ABS", "Exp": "EXP", "Log": "LOG", "Neg": "NEG"},
    "Sqrt": "SQRT",
}
_INT8 = ("Add", "Mul", "Sigmoid", "Tanh", "HardSwish", "Gelu", "LeakyRelu")
# Within 4e-6, erf is the tanh of the odd polynomial with these coefficients.
_ERF = (1.12835954, 0.102924988, -4.86406388e-4, -4.19500508e-4, 3.27801902e-5)


def has_int8_kernel(node: Node) -> bool:
    """For an operator on one tensor, with scalars at most. Any other becomes a table."""
    return node.op in _INT8 or fused_activation(node) is not None


@lowers(*_BINARY)
def _binary(c: Lowering, node: Node) -> None:
    layout = c.main_layout(node)
    shape = c.stored_shape(node.output, layout)
    inputs = [c.get(name, layout) for name in node.inputs]
    if len(shape) > 4:  # 2.14 broadcasts over four axes at most
        kept = [axis for axis, size in enumerate(shape) if size > 1]
        if len(kept) > 4:
            raise Unsupported("with more than four axes")
        shapes = map(c.file.shape, inputs)
        inputs = [
            c.reshape(x, [s[a] for a in kept]) if s else x
            for x, s in zip(inputs, shapes, strict=True)
        ]
        shape = [shape[axis] for axis in kept]
    c.emit(_BINARY[node.op], inputs, node, layout, shape)


@lowers(*_UNARY, "Relu")
def _unary(c: Lowering, node: Node) -> None:
    options: dict[str, Any] = {}
    if node.op == "LeakyRelu":
        options["alpha"] = node.attrs.get("alpha", 0.01)
    if node.op == "Gelu":
        options["approximate"] = node.attrs["approximate"] == "tanh"
    layout = c.layout(node.inputs[0])
    op = fused_activation(node) or _UNARY[node.op]
    c.emit(op, [c.get(node.inputs[0], layout)], node, layout, None, **options)


def _step(c: Lowering, op: str, x: int, *others: int | float) -> int:
    """One float operator. An int is a tensor and a float is a constant."""
    file = c.file
    rest = [o if isinstance(o, int) else file.constant(np.array(o, np.float32)) for o in others]
    return file.operator(op, [x, *rest], file.like(x, file.shape(x)))


@lowers("Clip", "HardSigmoid", "Elu", "Softplus", "Erf")
def _composite(c: Lowering, node: Node) -> None:
    """Functions that float TFLite has no operator for. In int8 these are tables."""
    if fused_activation(node):
        _unary(c, node)
        return
    a, layout = node.attrs, c.layout(node.inputs[0])
    x = c.get(node.inputs[0], layout)
    if node.op == "Clip":
        low, high = np.nan_to_num(np.array([a["min"], a["max"]], np.float32)).tolist()
        y = _step(c, "MINIMUM", _step(c, "MAXIMUM", x, low), high)
    elif node.op == "HardSigmoid":
        y = _step(c, "ADD", _step(c, "MUL", x, a.get("alpha", 0.2)), a.get("beta", 0.5))
        y = _step(c, "MINIMUM", _step(c, "RELU", y), 1.0)
    elif node.op == "Elu":
        negative = _step(
            c, "MUL", _step(c, "ELU", _step(c, "MINIMUM", x, 0.0)), a.get("alpha", 1.0)
        )
        y = _step(c, "ADD", _step(c, "RELU", x), negative)
    elif node.op == "Softplus":  # max(x, 0) + log(1 + exp(-|x|)), which cannot overflow
        tail = _step(c, "ADD", _step(c, "EXP", _step(c, "NEG", _step(c, "ABS", x))), 1.0)
        y = _step(c, "ADD", _step(c, "RELU", x), _step(c, "LOG", tail))
    else:
        x = _step(c, "MINIMUM", _step(c, "MAXIMUM", x, -4.0), 4.0)
        square = _step(c, "MUL", x, x)
        y = _step(c, "MUL", square, _ERF[-1])
        for coefficient in _ERF[-2:0:-1]:
            y = _step(c, "MUL", _step(c, "ADD", y, coefficient), square)
        y = _step(c, "TANH", _step(c, "MUL", _step(c, "ADD", y, _ERF[0]), x))
    c.place(node.output, y, layout)


@lowers("Table")
def _table(c: Lowering, node: Node) -> None:
    """Any function of one int8 value is a lookup in its 256 results."""
    name, function, file = node.inputs[0], node.attrs["function"], c.file
    if not c.integer:
        c.graph.constants |= {k: np.array(v, np.float32) for k, v in function.scalars.items()}
        for step in function.between(name, node.output):
            LOWERINGS[step.op](c, step)
        return
    layout = c.layout(name)
    x = c.get(name, layout)
    source, result = (c.quantisation.tensors[tensor] for tensor in (name, node.output))
    values = function(torch.from_numpy(source.dequantise(np.arange(-128, 128)))).numpy()
    table = file.constant(result.quantise(values), ([result.scale], result.zero_point, 0))
    wide, indices = (
        file.tensor(f"{node.output}.{s}", file.shape(x), np.int32) for s in ("wide", "index")
    )
    file.operator("ADD", [file.operator("CAST", [x], wide), file.ints([128])], indices)
    c.emit("GATHER", [table, indices], node, layout, axis=0)
