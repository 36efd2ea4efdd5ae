"""A model with QuantizeLinear and DequantizeLinear nodes, as a float one that knows their scales.

Weights become the values that their integers stand for. Each rounding of an activation becomes a
Clip to its range, which carries its scale. That model is the reference too: two runtimes that both
round drift apart until they are as far from each other as from it, so the file itself could not
tell a right export from a wrong one.
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.frontend.importer import GRID, folded
from edgecnn.frontend.session import with_model
from edgecnn.frontend.source import Source

_QUANTISE, _DEQUANTISE = "QuantizeLinear", "DequantizeLinear"
_COPIES = ("Cast", "Flatten", "Identity", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def unquantised(source: Source, model: ir.Model) -> Source:
    """`model` is the source's. Without such nodes, nothing changes."""
    if not any(node.op_type == _DEQUANTISE for node in model.graph):
        return source
    model, weight_scales = folded(model, [x.shape for x in source.inputs]), list[Array]()
    integers: dict[ir.Value | None, Array] = {}  # the constants that a QuantizeLinear makes
    reals: dict[ir.Value | None, Array] = {}  # the scales of the activations that one would
    for node in list(model.graph):
        x, y = (*node.inputs, None)[0], node.outputs[0]
        if node.op_type in _COPIES and x in integers and node.op_type == "Cast":
            integers[y] = integers[x]
        elif node.op_type in _COPIES and x in reals:
            reals[y], y.type = reals[x], None
            if node.op_type == "Cast":
                node.attributes["to"] = ir.AttrInt64("to", ir.DataType.FLOAT)
        elif node.op_type in (_QUANTISE, _DEQUANTISE):
            scale, zero = _grid(node)
            values = integers.get(x, _constant(x))
            if node.op_type == _QUANTISE and values is not None:
                integers[y] = (np.rint(values / scale) + zero).clip(*_limits(node, zero))
            elif node.op_type == _QUANTISE:
                reals[_as_clip(node, scale, zero)] = scale
            elif values is not None:
                weight_scales.append(scale.ravel())
                real = (values.astype(np.float64) - zero.astype(np.int64)) * scale
                _put(node, ir.node("Constant", [], {"value": ir.tensor(real.astype(scale.dtype))}))
            elif x in reals and np.array_equal(reals[x], scale):
                _put(node, ir.node("Identity", [x]))
            else:
                raise _refusal(node, "reads integers that no QuantizeLinear with its scale makes")
    if ends := [y for y in model.graph.outputs if y in reals]:
        raise EdgeCNNError(f"The output '{ends[0].name}' is quantised. Export it as floats.")
    common.RemoveUnusedNodesPass()(model)
    return replace(with_model(source, model), weight_scales=tuple(weight_scales) if reals else None)


def _refusal(node: ir.Node, reason: str) -> EdgeCNNError:
    return EdgeCNNError(
        f"The {node.op_type} '{node.name or node.outputs[0].name}' {reason}. Quantise the model in "
        "Q/DQ form, with float inputs and one 8-bit scale per activation, or give the float one."
    )


def _constant(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else np.asarray(tensor.numpy())


def _grid(node: ir.Node) -> tuple[Array, Array]:
    """The scale and the zero point, shaped to broadcast."""
    x, scale, zero = node.inputs[0], *map(_constant, (*node.inputs, None)[1:3])
    if scale is None or node.attributes.get_int("block_size"):
        raise _refusal(node, "has scales in blocks, or ones that depend on the image")
    if zero is None:
        code = node.attributes.get_int("output_dtype") or ir.DataType.UINT8
        zero = np.zeros(scale.shape, ir.DataType(code).numpy())
    if scale.size == 1:
        return scale.reshape(()), zero.reshape(())
    rank = len(x.shape) if x is not None and x.shape is not None else 1
    shape = (-1, *[1] * (rank - 1 - node.attributes.get_int("axis", 1) % rank))
    return scale.reshape(shape), zero.reshape(shape)


def _limits(node: ir.Node, zero: Array) -> tuple[int, int]:
    if zero.dtype not in (np.int8, np.uint8):
        raise _refusal(node, f"rounds to {zero.dtype}")
    return int(np.iinfo(zero.dtype).min), int(np.iinfo(zero.dtype).max)


def _as_clip(node: ir.Node, scale: Array, zero: Array) -> ir.Value:
    if scale.size > 1:
        raise _refusal(node, "has a scale for each channel of an activation")
    lowest, highest = (limit - int(zero) for limit in _limits(node, zero))
    bounds = [
        ir.node("Constant", [], {"value": ir.tensor(np.asarray(scale * limit, scale.dtype))})
        for limit in (lowest, highest)
    ]
    clip = ir.node("Clip", [node.inputs[0], *(bound.outputs[0] for bound in bounds)])
    clip.metadata_props[GRID] = f"{float(scale)!r} {-128 - lowest}"
    return _put(node, *bounds, clip)


def _put(old: ir.Node, *nodes: ir.Node) -> ir.Value:
    """In the place of `old`."""
    assert old.graph is not None
    last, [y] = nodes[-1], nodes[-1].outputs
    last.name = old.name
    ir.convenience.replace_nodes_and_values(old.graph, old, [old], nodes, old.outputs, [y])
    y.type = y.type if y.is_graph_output() and old.op_type == _DEQUANTISE else None
    return y
