"""Cutting off a detector's own choice of boxes: its NMS, or its TopK.

What remains gives every box and its scores. It has a fixed size and a fixed order, so it can be
rounded and compared value by value, and the head makes the choice in C.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from edgecnn.frontend.importer import folded
from edgecnn.frontend.session import with_model
from edgecnn.frontend.source import Source

log = logging.getLogger(__name__)

_NMS = "NonMaxSuppression"
_SCORES = {_NMS: 1, "TopK": 0, "NonZero": 0}  # which input each chooses by
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# These pick from their first input, or only rank it.
_VIEWS = {
    *("ArgMax", "Cast", "Flatten", "Gather", "Greater", "GreaterOrEqual", "Identity", "ReduceMax"),
    *("Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
}


def without_selection(source: Source, model: ir.Model, top_k: bool, turn: bool) -> Source:
    """`model` is the source's. With `top_k`, it is known to be a detector even without an NMS.
    With `turn`, a single table gets its boxes in columns, whichever way it had them."""
    every = list(ir.traversal.RecursiveGraphIterator(model.graph))
    suppressions = [node for node in every if node.op_type == _NMS]
    if not suppressions and not (top_k and any(node.op_type == "TopK" for node in every)):
        return source
    model = folded(model, [x.shape for x in source.inputs])
    source, cut = replace(source, to_onnx=lambda: model), _Cut(model.graph, source.shape[0])
    if not (tables := cut.tables(turn)):
        return source
    log.info("The model ends before its own choice of boxes, and edgecnn makes that choice.")
    traits: tuple[str, ...] = () if suppressions else ("no_nms",)
    if len(tables) == 1 and not cut.takes_centres():
        traits = ("corners", *traits)
    kept = [y for y in model.graph.outputs if y.producer() not in cut.tail]
    model.graph.outputs[:] = [*tables, *kept]
    common.RemoveUnusedNodesPass()(model)
    task = source.task or "detect"
    task = "end2end" if task == "detect" and not suppressions else task
    return replace(with_model(source, model), task=task, traits=traits)


def _reads(node: ir.Node) -> Iterator[ir.Value]:
    """With what its branches read."""
    yield from filter(None, node.inputs)
    for attribute in node.attributes.values():
        if isinstance(attribute.value, ir.Graph):
            yield from (value for inner in attribute.value for value in _reads(inner))


class _Cut:
    """`tail` is the last choosing nodes, and all that follows them."""

    def __init__(self, graph: ir.Graph, batch: int) -> None:
        self.graph, self.batch, self.tail = graph, batch, dict[ir.Node | None, None]()
        before_layers: set[ir.Node | None] = set()
        for node in reversed(graph):
            if node.op_type in _LAYERS or node in before_layers:
                before_layers.update(value.producer() for value in _reads(node))
        for node in graph:
            chooses = node.op_type in _SCORES and node not in before_layers
            if chooses or any(value.producer() in self.tail for value in _reads(node)):
                self.tail[node] = None

    def tables(self, turn: bool) -> list[ir.Value]:
        """One with boxes and scores, or one for each. None if they cannot be found."""
        nodes = list(filter(None, self.tail))
        if not nodes or not (ranked := self._trail(nodes[0].inputs[_SCORES[nodes[0].op_type]])):
            return []
        fed = (x for node in nodes for x in _reads(node) if x.producer() not in self.tail)
        others = [trail for x in fed if (trail := self._trail(x)) and trail[-1] is not ranked[-1]]
        scores, name = ranked[-1], str(self.graph.outputs[0].name)
        if not others:
            sizes = self._sizes(scores)
            fits = len(sizes) == 2 and min(sizes) > 4
            return [self._as(name, scores, turn and sizes[0] > sizes[1])] if fits else []
        order = {node: place for place, node in enumerate(self.graph)}
        fours = [x for trail in others for x in trail if 4 in self._sizes(x)[-2:]]
        boxes = min(fours, key=lambda x: order[x.producer()], default=None)  # type: ignore[index]
        if boxes is None or len(sizes := self._sizes(boxes)) != 2:
            return []
        count = max(sizes) if min(sizes) == 4 else min(sizes)
        if count not in self._sizes(scores):
            return []
        pairs = (("boxes", boxes), ("scores", scores))
        return [self._as(name, x, self._sizes(x)[0] != count) for name, x in pairs]

    def takes_centres(self) -> bool:
        """Corners come from centres by a subtraction, which would then be ahead of the NMS."""
        ahead: set[ir.Node | None] = set()
        for node in filter(None, reversed(self.tail)):
            if node.op_type == _NMS and node.attributes.get_int("center_point_box"):
                return True
            if node.op_type == _NMS or node in ahead:
                ahead.update(x.producer() for x in _reads(node) if x.dtype == ir.DataType.FLOAT)
        return any(node and node.op_type == "Sub" for node in ahead if node in self.tail)

    def _sizes(self, value: ir.Value | None) -> list[int]:
        """Those above 1, less the batch. Nothing for a constant, or if they are not known."""
        if value is None or value.shape is None or not value.shape.is_static():
            return []
        if value.producer() is None or ir.convenience.get_const_tensor(value) is not None:
            return []
        shape = value.shape.numpy()
        return [size for size in shape[shape[:1] == (self.batch,) :] if size > 1]

    def _trail(self, value: ir.Value | None) -> list[ir.Value]:
        """Back to the table that `value` was picked from."""
        trail = []
        while value is not None and 0 < len(self._sizes(value)) <= 2:
            trail.append(value)
            node = value.producer()
            value = node.inputs[0] if node and node.op_type in _VIEWS else None
        return trail

    def _as(self, name: str, value: ir.Value, turned: bool) -> ir.Value:
        """As an output of three axes."""
        rows, columns = (*self._sizes(value), 1)[:2]
        sizes = np.array([self.batch, rows, columns], np.int64)
        shape = ir.node("Constant", [], {"value": ir.tensor(sizes)})
        flat = ir.node("Reshape", [value, shape.outputs[0]])
        last = ir.node("Transpose", flat.outputs, {"perm": [0, 2, 1] if turned else [0, 1, 2]})
        for old in (x for node in self.graph for x in node.outputs if x.name == name):
            old.name = f"{name}.chosen"
        self.graph.extend([shape, flat, last])
        [y] = last.outputs
        y.name, y.type = name, value.type
        return y
