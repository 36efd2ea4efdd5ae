"""The operators that ONNX Runtime's optimiser saves.

ONNX infers no shapes through them, so nothing after them would fold. Fused layers are therefore
taken apart before folding. The rest keep their input's shape, and have readers.
"""

import functools
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from edgecnn.core.errors import EdgeCNNError
from edgecnn.frontend.composed import standardise
from edgecnn.graph.build import Builder
from edgecnn.graph.operators.arithmetic import binary
from edgecnn.graph.reading import Call, reads
from edgecnn.graph.unsupported import Unsupported

MICROSOFT = "com.microsoft"
NORMS = ("LayerNormalization", "SimplifiedLayerNormalization")  # saved in the default domain

_GELUS = ("BiasGelu", "FastGelu", "Gelu", "QuickGelu")
_SKIP_NORMS = ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
_SHAPE_KEEPERS = (*_GELUS, *NORMS, *_SKIP_NORMS)
_BLOCKED_LAYOUTS = ("com.microsoft.nchwc", "com.ms.internal.nhwc")
_GEMM_ACTIVATION = ("alpha", "beta", "gamma")


class _Expansion:
    """The nodes that take the place of one. A number among their inputs becomes a constant."""

    def __init__(self, node: ir.Node, dtype: ir.DataType) -> None:
        self.node, self.dtype = node, dtype
        self.attrs = {name: attr.value for name, attr in node.attributes.items()}
        self.nodes: list[ir.Node] = []

    def input(self, index: int) -> ir.Value | None:
        value = self.node.inputs[index] if index < len(self.node.inputs) else None
        return value if value is not None and value.name else None

    def add(self, op: str, *operands: ir.Value | float | None, **attrs: Any) -> ir.Value:
        inputs = [
            self._constant(x) if isinstance(x, int | float) else x
            for x in operands
            if x is not None
        ]
        node = ir.node(op, inputs, attrs, metadata_props=dict(self.node.metadata_props))
        node.name = self.node.name or self.node.outputs[0].name
        node.outputs[0].name = f"{self.node.outputs[0].name}/{op}_{len(self.nodes)}"
        self.nodes.append(node)
        return node.outputs[0]

    def _constant(self, number: float) -> ir.Value:
        return self.add("Constant", value=ir.tensor(np.array(number, self.dtype.numpy())))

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
    graph, changed = model.graph, False
    for node in list(graph):
        if (
            node.op_type in _SHAPE_KEEPERS
            and (x := node.inputs[0])
            and x.shape
            and x.shape.is_static()
        ):
            for value in node.outputs[::3]:  # the others are statistics for training
                changed |= value.shape != x.shape
                value.shape, value.type = x.shape, x.type
        elif node.domain == MICROSOFT and node.op_type in _EXPANSIONS:
            expansion = _Expansion(node, graph.inputs[0].dtype or ir.DataType.FLOAT)
            with suppress(_RankUnknown):
                new = [_EXPANSIONS[node.op_type](expansion)]
                ir.convenience.replace_nodes_and_values(
                    graph, node, [node], expansion.nodes, node.outputs, new
                )
                changed = True
    return changed


def _conv(e: _Expansion) -> ir.Value:
    activation, settings = e.attrs.pop("activation", ""), e.attrs.pop("activation_params", ())
    y = e.add("Conv", e.input(0), e.input(1), e.input(2), **e.attrs)
    y = y if e.input(3) is None else e.add("Add", y, e.input(3))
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


_EXPANSIONS = {"FusedConv": _conv, "FusedGemm": _gemm, "FusedMatMul": _matmul}
_EXPANSIONS["TransposeMatMul"] = _matmul


def _plus(b: Builder, *names: str) -> str:
    return functools.reduce(partial(binary, b, "Add"), filter(None, names))


@reads(*(f"{MICROSOFT}.{op}" for op in _GELUS))
def _read_gelu(b: Builder, n: Call) -> str:
    if n.op != "QuickGelu":
        return b.add(
            "Gelu", _plus(b, *n.inputs), approximate="tanh" if n.op == "FastGelu" else "none"
        )
    scaled = binary(b, "Mul", n.x, b.constant(n.attrs.get("alpha", 1.702)))  # 1 for a SiLU
    return b.add("Mul", n.x, b.add("Sigmoid", scaled))


@reads(*NORMS, *(f"{MICROSOFT}.{op}" for op in (*NORMS, *_SKIP_NORMS)))
def _read_layer_norm(b: Builder, n: Call) -> list[str]:
    """It also reads the standard operator, which began as ONNX Runtime's."""
    if any(n.used[1:3]):
        raise Unsupported("with its statistics")
    x, rest = n.x, [*n.inputs[1:], "", "", ""]
    centre, skips = "Simplified" not in n.op, n.op in _SKIP_NORMS
    if skips:
        x = _plus(b, x, rest.pop(3 if centre else 2), rest.pop(0))
    epsilon = n.attrs.get("epsilon", 1e-12 if skips else 1e-5)
    y = standardise(b, x, list(range(n.axis(-1), n.rank)), epsilon, centre)
    return [_plus(b, binary(b, "Mul", y, rest[0]), rest[1]), x, x, x]
