"""Lowerings of arithmetic and activations."""

from typing import Any

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema

from edgecnn.backends.tflite.file import Kernel
from edgecnn.backends.tflite.lowering import FACTS, Layout, Lowering, fused_activation, lowers
from edgecnn.backends.tflite.movement import GATHER
from edgecnn.calibration.scheme import Affine
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.unsupported import Unsupported
from edgecnn.passes.functions import Chain, tabulate_functions

_KERNELS = {
    "Abs": Kernel("ABS", 1, 2),
    "Add": Kernel("ADD", 1, 2, "AddOptions"),
    "Cos": Kernel("COS", 1, 1),
    "Div": Kernel("DIV", 1, 1, "DivOptions"),
    "Elu": Kernel("ELU", 1, 1),
    "Exp": Kernel("EXP", 1, 1),
    "Floor": Kernel("FLOOR", 1, 1),
    "Gelu": Kernel("GELU", 1, 2, "GeluOptions"),
    "HardSwish": Kernel("HARD_SWISH", 1, 1),
    "LeakyRelu": Kernel("LEAKY_RELU", 1, 2, "LeakyReluOptions"),
    "Log": Kernel("LOG", 1, 1),
    "Max": Kernel("MAXIMUM", 1, 2),
    "Min": Kernel("MINIMUM", 1, 2),
    "Mul": Kernel("MUL", 1, 3, "MulOptions"),
    "Neg": Kernel("NEG", 1, 1),
    "Pow": Kernel("POW", 1, 1),
    "PRelu": Kernel("PRELU", 1, 1),
    "Relu": Kernel("RELU", 1, 2),
    "Round": Kernel("ROUND", 1, 1),
    "Sigmoid": Kernel("LOGISTIC", 1, 2),
    "Sign": Kernel("SIGN", 1, 1),
    "Sin": Kernel("SIN", 1, 1),
    "Sqrt": Kernel("SQRT", 1, 1),
    "Sub": Kernel("SUB", 1, 2, "SubOptions"),
    "Tanh": Kernel("TANH", 1, 2),
}
_CLIPS = {"RELU6": Kernel("RELU6", 1, 2), "RELU_N1_TO_1": Kernel("RELU_N1_TO_1", 1, 1)}
_CAST = Kernel("CAST", 1, 1)
# Within 4e-6, erf is the tanh of the odd polynomial with these coefficients.
_ERF = (1.12835954, 0.102924988, -4.86406388e-4, -4.19500508e-4, 3.27801902e-5)


def tabulate(graph: Graph) -> Graph:
    def native(chain: Chain) -> bool:
        node, *more = chain.nodes
        return not more and bool(
            fused_activation(node) or (node.op in FACTS and FACTS[node.op].untabled)
        )

    return tabulate_functions(graph, native)


@lowers("Add Mul", fuses=True, untabled=True)
@lowers("Sub", fuses=True)
@lowers("Max Min", same_scale=True)
@lowers("PRelu")
@lowers("Div Pow", floats=True)
def _binary(c: Lowering, node: Node) -> None:
    layout = c.main_layout(node)
    c.emit(_KERNELS[node.op], broadcast_operands(c, node, layout), node, layout)


def broadcast_operands(c: Lowering, node: Node, layout: Layout) -> list[int]:
    if len(layout) > 4:  # the most that 2.14 broadcasts over
        raise Unsupported("that broadcasts over more than four axes")
    return [c.get(name, layout) for name in node.inputs]


@lowers("Sigmoid", fixed=Affine(1 / 256, -128), untabled=True)
@lowers("Tanh", fixed=Affine(1 / 128, 0), untabled=True)
@lowers("Gelu LeakyRelu", untabled=True)
@lowers("Abs Cos Exp Floor Log Neg Round Sign Sin Sqrt")
def _unary(c: Lowering, node: Node) -> None:
    options: dict[str, Any] = {}
    if node.op == "LeakyRelu":
        options["alpha"] = node.attrs.get("alpha", 0.01)
    if node.op == "Gelu":
        options["approximate"] = node.attrs["approximate"] == "tanh"
    layout = c.layout(node.inputs[0])
    op = _KERNELS.get(node.op) or _CLIPS[str(fused_activation(node))]
    c.emit(op, [c.get(node.inputs[0], layout)], node, layout, None, **options)


@lowers("Relu")
def _clamp(c: Lowering, node: Node) -> None:
    """One that no layer applies. XNNPACK takes it in int8 only as the end of a sum with zero."""
    layout = c.layout(node.inputs[0])
    if not c.integer or len(layout) > 4:
        _unary(c, node)
        return
    scale = c.quantisation.tensors[node.inputs[0]].scale
    operands = [
        c.get(node.inputs[0], layout),
        c.file.constant(np.array(0, np.int8), ([scale], 0, 0)),
    ]
    activation = getattr(schema.ActivationFunctionType, str(fused_activation(node)))
    c.emit(_KERNELS["Add"], operands, node, layout, None, fusedActivationFunction=activation)


@lowers("HardSwish", untabled=True)
def _hard_swish(c: Lowering, node: Node) -> None:
    """XNNPACK leaves the int8 operator to a slow kernel, but makes one table of x·(x/6 + 1/2).

    A sixth of x is the same integers at another scale, and the gate clips by saturating.
    """
    file, layout = c.file, c.layout(node.inputs[0])
    if not (c.integer and c.style.spells_hard_swish) or len(layout) > 4:
        _unary(c, node)
        return
    x, grid = c.get(node.inputs[0], layout), c.quantisation.tensors[node.inputs[0]]

    def step(op: str, source: int, constant: float, scale: float, zero_point: int) -> int:
        result = file.tensor(
            f"{node.output}.{op}", file.shape(x), np.int8, ([scale], zero_point, 0)
        )
        stored = file.constant(np.array(127, np.int8), ([constant / 127], 0, 0))
        return file.operator(_KERNELS[op], [source, stored], result)

    gate = step("Add", step("Mul", x, 1 / 6, grid.scale / 6, grid.zero_point), 0.5, 1 / 255, -128)
    c.emit(_KERNELS["Mul"], [x, gate], node, layout)


def _step(c: Lowering, op: str, x: int, *others: int | float) -> int:
    """One float operator. An int is a tensor and a float is a constant."""
    file = c.file
    rest = [o if isinstance(o, int) else file.constant(np.array(o, np.float32)) for o in others]
    return file.operator(_KERNELS[op], [x, *rest], file.like(x, file.shape(x)))


@lowers("Clip HardSigmoid Elu Softplus Erf")
def _composite(c: Lowering, node: Node) -> None:
    """Functions that float TFLite has no operator for. In int8 these are tables."""
    if fused_activation(node):
        _clamp(c, node)
        return
    a, layout = node.attrs, c.layout(node.inputs[0])
    x = c.get(node.inputs[0], layout)
    if node.op == "Clip":
        low, high = np.nan_to_num(np.array([a["min"], a["max"]], np.float32)).tolist()
        y = _step(c, "Min", _step(c, "Max", x, low), high)
    elif node.op == "HardSigmoid":
        y = _step(c, "Add", _step(c, "Mul", x, a.get("alpha", 0.2)), a.get("beta", 0.5))
        y = _step(c, "Min", _step(c, "Relu", y), 1.0)
    elif node.op == "Elu":
        negative = _step(c, "Mul", _step(c, "Elu", _step(c, "Min", x, 0.0)), a.get("alpha", 1.0))
        y = _step(c, "Add", _step(c, "Relu", x), negative)
    elif node.op == "Softplus":  # max(x, 0) + log(1 + exp(-|x|)), which cannot overflow
        tail = _step(c, "Add", _step(c, "Exp", _step(c, "Neg", _step(c, "Abs", x))), 1.0)
        y = _step(c, "Add", _step(c, "Relu", x), _step(c, "Log", tail))
    else:
        x = _step(c, "Min", _step(c, "Max", x, -4.0), 4.0)
        square = _step(c, "Mul", x, x)
        y = _step(c, "Mul", square, _ERF[-1])
        for coefficient in _ERF[-2:0:-1]:
            y = _step(c, "Mul", _step(c, "Add", y, coefficient), square)
        y = _step(c, "Tanh", _step(c, "Mul", _step(c, "Add", y, _ERF[0]), x))
    c.place(node.output, y, layout)


@lowers("Table")
def _table(c: Lowering, node: Node) -> None:
    """Any function of one int8 value is a lookup in its 256 results."""
    name, function, file = node.inputs[0], node.attrs["function"], c.file
    if not c.integer:
        scalars = {k: np.array(v, np.float32) for k, v in function.scalars.items()}
        c.graph = c.graph.with_constants(scalars)
        for step in function.between(name, node.output):
            c.lower(step)
        return
    layout = c.layout(name)
    x = c.get(name, layout)
    source, result = (c.quantisation.tensors[tensor] for tensor in (name, node.output))
    values = function(torch.from_numpy(source.dequantise(np.arange(-128, 128)))).numpy()
    table = file.constant(result.quantise(values), ([result.scale], result.zero_point, 0))
    wide, indices = (
        file.tensor(f"{node.output}.{s}", file.shape(x), np.int32) for s in ("wide", "index")
    )
    file.operator(_KERNELS["Add"], [file.operator(_CAST, [x], wide), file.ints([128])], indices)
    c.emit(GATHER, [table, indices], node, layout, axis=0)
