"""The operators that ONNX Runtime's optimiser saves, spelled out again in standard ones.

They cannot be left to readers: ONNX infers no shapes through them, so nothing after them folds.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from edgecnn.core.errors import EdgeCNNError

MICROSOFT = "com.microsoft"
NORMS = ("LayerNormalization", "SimplifiedLayerNormalization")  # saved in the default domain

_LAYER_NORM_OPSET = 17
_AXES_AS_INPUT_OPSET = 18
_BLOCKED_LAYOUTS = ("com.microsoft.nchwc", "com.ms.internal.nhwc")
_GEMM_ACTIVATION = ("alpha", "beta", "gamma")


class _Expansion:
    """The nodes that take the place of one. A number among their inputs becomes a constant."""

    def __init__(self, node: ir.Node, dtype: ir.DataType, opset: int) -> None:
        self.node, self.dtype, self.opset = node, dtype, opset
        self.attrs = {name: attr.value for name, attr in node.attributes.items()}
        self.nodes: list[ir.Node] = []

    def input(self, index: int) -> ir.Value | None:
        value = self.node.inputs[index] if index < len(self.node.inputs) else None
        return value if value is not None and value.name else None

    def add(self, op: str, *operands: ir.Value | float | None, **attrs: Any) -> ir.Value:
        inputs = [
            self.constant(np.array(x, self.dtype.numpy())) if isinstance(x, int | float) else x
            for x in operands
            if x is not None
        ]
        node = ir.node(op, inputs, attrs, metadata_props=dict(self.node.metadata_props))
        node.name = self.node.name or self.node.outputs[0].name
        node.outputs[0].name = f"{self.node.outputs[0].name}/{op}_{len(self.nodes)}"
        self.nodes.append(node)
        return node.outputs[0]

    def constant(self, array: Any) -> ir.Value:
        return self.add("Constant", value=ir.tensor(array))

    def plus(self, x: ir.Value | None, *others: ir.Value | None) -> ir.Value:
        """Absent operands are left out."""
        assert x is not None
        for other in others:
            x = x if other is None else self.add("Add", x, other)
        return x

    def mean(self, x: ir.Value, axes: list[int]) -> ir.Value:
        if self.opset < _AXES_AS_INPUT_OPSET:
            return self.add("ReduceMean", x, axes=axes)
        return self.add("ReduceMean", x, self.constant(np.array(axes, np.int64)))

    def rank(self, index: int) -> int:
        value = self.input(index)
        if value is None or value.shape is None:
            raise _RankUnknown
        return len(value.shape)


class _RankUnknown(Exception):
    """The node has to wait until the shapes before it are inferred."""


def check_portable(model: ir.Model) -> None:
    if any(node.domain in _BLOCKED_LAYOUTS for node in model.graph):
        raise EdgeCNNError(
            "ONNX Runtime saved this model with its weights reordered for one processor (NCHWc or "
            "NHWC). Give the original file, or save it again with graph_optimization_level at "
            "ORT_ENABLE_EXTENDED or lower."
        )


def unfuse(model: ir.Model) -> bool:
    """Whether anything changed. Call it again once more shapes are known."""
    graph, opset, changed = model.graph, model.opset_imports.get("", 0), False
    for node in list(graph):
        own = node.domain == MICROSOFT or (not node.domain and node.op_type in NORMS)
        standard = node.op_type == "LayerNormalization" and opset >= _LAYER_NORM_OPSET
        if not own or standard or node.op_type not in _EXPANSIONS:
            continue
        expansion = _Expansion(node, graph.inputs[0].dtype or ir.DataType.FLOAT, opset)
        try:
            results = _EXPANSIONS[node.op_type](expansion)
        except _RankUnknown:
            continue
        results = results if isinstance(results, dict) else {0: results}
        used = [
            i for i, value in enumerate(node.outputs) if value.uses() or value.is_graph_output()
        ]
        if not results.keys() >= set(used):  # the statistics that only training reads
            for unwanted in expansion.nodes:
                unwanted.resize_inputs(0)
            continue
        old, new = [node.outputs[i] for i in used], [results[i] for i in used]
        ir.convenience.replace_nodes_and_values(graph, node, [node], expansion.nodes, old, new)
        changed = True
    return changed


def _conv(e: _Expansion) -> ir.Value:
    activation, settings = e.attrs.pop("activation", ""), e.attrs.pop("activation_params", ())
    y = e.plus(e.add("Conv", e.input(0), e.input(1), e.input(2), **e.attrs), e.input(3))
    if activation == "Clip":
        return e.add("Clip", y, *settings)
    return _activate(e, y, activation, dict(zip(("alpha", "beta"), settings, strict=False)))


def _gemm(e: _Expansion) -> ir.Value:
    activation = e.attrs.pop("activation", "")
    given = [key for key in _GEMM_ACTIVATION if f"activation_{key}" in e.attrs]
    settings = {key: e.attrs.pop(f"activation_{key}") for key in given}
    y = e.add("Gemm", e.input(0), e.input(1), e.input(2), **e.attrs)
    return _activate(e, y, activation, settings)


def _activate(e: _Expansion, x: ir.Value, activation: str, settings: dict[str, float]) -> ir.Value:
    if activation == "HardSwish":  # which the model's opset may not have
        return e.add("Mul", x, e.add("HardSigmoid", x, alpha=1 / 6, beta=0.5))
    return e.add(activation, x, **settings) if activation else x


def _matmul(e: _Expansion) -> ir.Value:
    orders = [_matmul_order(e, index, side) for index, side in enumerate("AB")]
    operands = [
        e.add("Transpose", e.input(index), perm=order) if order else e.input(index)
        for index, order in enumerate(orders)
    ]
    y = e.add("MatMul", *operands)
    return y if (alpha := e.attrs.get("alpha", 1.0)) == 1 else e.add("Mul", y, alpha)


def _matmul_order(e: _Expansion, index: int, side: str) -> list[int]:
    """The operand's axes as the product takes them, or nothing if they are in order."""
    batch, matrix = e.attrs.get(f"transBatch{side}"), e.attrs.get(f"trans{side}")
    if not batch and not matrix:
        return []
    order = list(range(e.rank(index)))
    if batch:
        order = [*order[1:-1], 0, order[-1]]
    return [*order[:-2], *order[-2:][::-1]] if matrix else order


def _gelu(e: _Expansion) -> ir.Value:
    x = e.plus(e.input(0), e.input(1))
    if e.node.op_type == "FastGelu":
        cubic = e.add("Add", x, e.add("Mul", e.add("Pow", x, 3), 0.044715))
        step = e.add("Tanh", e.add("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        step = e.add("Erf", e.add("Div", x, math.sqrt(2)))
    return e.add("Mul", e.add("Mul", x, e.add("Add", step, 1)), 0.5)


def _quick_gelu(e: _Expansion) -> ir.Value:
    """With an alpha of 1 this is SiLU, which the optimiser saves so."""
    x, alpha = e.input(0), e.attrs.get("alpha", 1.702)
    return e.add("Mul", x, e.add("Sigmoid", x if alpha == 1 else e.add("Mul", x, alpha)))


def _normalise(e: _Expansion, x: ir.Value, axes: list[int], epsilon: float) -> ir.Value:
    if "Simplified" not in e.node.op_type:
        x = e.add("Sub", x, e.mean(x, axes))
    variance = e.mean(e.add("Pow", x, 2), axes)
    return e.add("Div", x, e.add("Sqrt", e.add("Add", variance, e.attrs.get("epsilon", epsilon))))


def _layer_norm(e: _Expansion) -> ir.Value:
    axis = e.attrs.get("axis", -1)
    axes = list(range(axis, 0 if axis < 0 else e.rank(0)))
    y = _normalise(e, e.plus(e.input(0)), axes, 1e-5)
    return e.plus(e.add("Mul", y, e.input(1)), e.input(2))


def _skip_layer_norm(e: _Expansion) -> dict[int, ir.Value]:
    shift, bias = (None, e.input(3)) if "Simplified" in e.node.op_type else map(e.input, (3, 4))
    total = e.plus(e.input(0), bias, e.input(1))
    y = e.add("Mul", _normalise(e, total, [-1], 1e-12), e.input(2))
    return {0: e.plus(y, shift), 3: total}


# Each returns the first output, or the outputs by their index.
_EXPANSIONS: dict[str, Callable[[_Expansion], ir.Value | dict[int, ir.Value]]] = {
    "BiasGelu": _gelu,
    "FastGelu": _gelu,
    "FusedConv": _conv,
    "FusedGemm": _gemm,
    "FusedMatMul": _matmul,
    "Gelu": _gelu,
    "LayerNormalization": _layer_norm,
    "QuickGelu": _quick_gelu,
    "SimplifiedLayerNormalization": _layer_norm,
    "SkipLayerNormalization": _skip_layer_norm,
    "SkipSimplifiedLayerNormalization": _skip_layer_norm,
    "TransposeMatMul": _matmul,
}
