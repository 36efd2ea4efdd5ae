"""What the graph says about each value of an output, whatever the images."""

import zlib
from dataclasses import dataclass

import numpy as np
import torch

from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.record import Kind

_NEUTRAL = {"Add": 0, "Mul": 1}


@dataclass(frozen=True)
class Structure:
    """Three arrays that broadcast to a tensor.

    Values with the same `origin` went through the same nodes since the last layer with weights,
    and `channel` is the one of that layer that they came from. A `score` lies from 0 to 1.
    """

    origin: Array
    channel: Array
    score: Array

    def channel_axis(self, shape: tuple[int, ...]) -> int | None:
        """The axis along which neighbours most often differ in how they were made."""
        if not (axes := [axis for axis, size in enumerate(shape) if size > 1]):
            return None
        made, score = (np.broadcast_to(x, shape) for x in (self.origin + self.channel, self.score))
        changes = {
            axis: (bool(np.diff(score, axis=axis).any()), (np.diff(made, axis=axis) != 0).mean())
            for axis in axes
        }
        best = max(axes, key=lambda axis: (*changes[axis], -shape[axis]))
        return best if any(changes[best]) else None

    def along(self, axis: int, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """For each index, a number that stands for its origins, and whether it holds scores."""
        others = tuple(a for a in range(len(shape)) if a != axis)
        origin, score = (np.broadcast_to(x, shape) for x in (self.origin, self.score))
        return origin.sum(others), np.asarray(score.all(others))


def output_structures(graph: Graph) -> list[Structure]:
    """For a graph that no target has rewritten yet, since that hides what a function was."""
    needed, tail = set(graph.outputs.values()), []
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            tail.append(node)
            if _keeps_places(node):
                needed.update(node.inputs)
    found = {name: _fresh(name, graph.shapes[name]) for name in needed}
    for node in reversed(tail):
        if node.weighted:
            found[node.output] = _fresh(
                node.output, graph.shapes[node.output], graph.channel_axis(node)
            )
        elif _keeps_places(node):
            follow = _moved if node.moves else _computed
            found[node.output] = follow(graph, node, [found[name] for name in node.inputs])
    return [found[name] for name in graph.outputs.values()]


def _keeps_places(node: Node) -> bool:
    """Whether each value can be followed back to a channel of the inputs."""
    if node.operator.steering:
        return False
    return node.operator.kind is not Kind.OTHER or node.operator.bounds(node.attrs) == (0, 1)


def _fresh(name: str, shape: tuple[int, ...], axis: int | None = None) -> Structure:
    if axis is None:
        axis = 1 if len(shape) == 4 else len(shape) - 1
    channel = np.arange(shape[axis]).reshape(-1, *[1] * len(shape[axis + 1 :])) if shape else 0
    return Structure(np.array(zlib.crc32(name.encode())), np.asarray(channel), np.array(False))


def _moved(graph: Graph, node: Node, inputs: list[Structure]) -> Structure:
    def move(key: str) -> Array:
        arrays = [
            torch.tensor(getattr(structure, key)).expand(graph.shapes[name])
            for structure, name in zip(inputs, node.inputs, strict=True)
        ]
        return node.run(*arrays).numpy()

    return Structure(move("origin"), move("channel"), move("score"))


def _computed(graph: Graph, node: Node, inputs: list[Structure]) -> Structure:
    shape = graph.shapes[node.output]
    live = [s for s, name in zip(inputs, node.inputs, strict=True) if name not in graph.constants]
    if not live:
        return _fresh(node.output, shape)
    if node.operator.kind is Kind.POOL:
        before = graph.shapes[node.inputs[0]]
        corner = tuple(slice(None if a == b else 1) for a, b in zip(before, shape, strict=True))
        live = [Structure(*(np.broadcast_to(x, before)[corner] for x in vars(live[0]).values()))]
    origin = (sum(s.origin for s in live) * 31 + zlib.crc32(node.output.encode())) % 2**32
    return Structure(np.asarray(origin), live[0].channel, _is_score(graph, node, live))


def _is_score(graph: Graph, node: Node, live: list[Structure]) -> Array:
    if node.operator.bounds(node.attrs) == (0, 1):
        return np.array(True)
    if node.op in _NEUTRAL and node.inputs[1] in graph.constants:
        return np.asarray(live[0].score & (graph.constants[node.inputs[1]] == _NEUTRAL[node.op]))
    if (node.operator.keeps_unit or node.operator.kind is Kind.POOL) and len(live) == len(
        node.inputs
    ):
        return np.asarray(live[0].score & live[-1].score)
    return np.array(False)
