"""A model's separable layers, and the same model with a dense convolution for each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from edgecnn.benchmark.depthwise.blocks import Block
from edgecnn.core.arrays import Array
from edgecnn.graph.build import Builder
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor


@dataclass(frozen=True)
class Separable:
    """`between` holds an activation, a squeeze-and-excitation gate, both or nothing."""

    depthwise: Node
    between: tuple[Node, ...]
    pointwise: Node
    block: Block


def find_separable(graph: Graph) -> list[Separable]:
    return [found for index in range(len(graph.nodes)) for found in _starting_at(graph, index)]


def _starting_at(graph: Graph, index: int) -> Iterator[Separable]:
    first, shapes = graph.nodes[index], graph.shapes
    if first.op != "Conv":
        return
    _, channels, height, width = shapes[first.inputs[0]]
    full, kernel = shapes[first.output], shapes[first.inputs[1]][2:]
    if not 1 < channels == first.attrs["group"] == full[1] or math.prod(kernel) == 1:
        return
    inside, between = {first.output}, list[Node]()
    for node in graph.nodes[index + 1 :]:
        inputs = graph.activations(node)
        if inside.isdisjoint(inputs):
            continue
        if not inside.issuperset(inputs):
            return
        if any(shapes[name] == full for name in inputs):
            if _is_pointwise(graph, node):
                break
            if not (node.pointwise and shapes[node.output] == full) and node.op != "ReduceMean":
                return
        inside.add(node.output)
        between.append(node)
    else:
        return
    readers = graph.readers()
    if inside.isdisjoint(graph.outputs.values()) and all(
        reader is node or reader in between for name in inside for reader in readers[name]
    ):
        window = (tuple(first.attrs[key]) for key in ("strides", "pads", "dilations"))
        sizes = (channels, shapes[node.output][1], height, width)
        block = Block(first.layer, *sizes, bool(between), kernel, *window)
        yield Separable(first, tuple(between), node, block)


def _is_pointwise(graph: Graph, node: Node) -> bool:
    return (
        node.op == "Conv"
        and node.attrs["group"] == 1
        and graph.shapes[node.inputs[1]][2:] == (1, 1)
        and graph.shapes[node.inputs[0]][2:] == graph.shapes[node.output][2:]
    )


def dense_twin(graph: Graph, layers: Sequence[Separable], image: Array) -> Graph:
    """Each 1×1 convolution takes over its depthwise one's window. It is good for timing only.

    The activation between the two goes. A gate stays, and comes ahead of the dense convolution.
    """
    twin = Builder(replace(graph, nodes=()))
    gone, renamed, dense = set[Node](), dict[str, str](), dict[Node, Node]()
    for layer in layers:
        first, last = layer.depthwise, layer.pointwise
        gated = any(node.op == "ReduceMean" for node in layer.between)
        for node in (first, *(() if gated else layer.between)):
            gone.add(node)
            renamed[node.output] = first.inputs[0]
        taps, name = graph.constants[first.inputs[1]], last.inputs[1]
        twin.constants[name] = graph.constants[name] * taps[None, :, 0]
        twin.shapes[name] = twin.constants[name].shape
        dense[last] = replace(last, attrs=first.attrs | {"group": 1})
    for node in graph.nodes:
        if node not in gone:
            inputs = [renamed.get(name, name) for name in node.inputs]
            twin.nodes.append(replace(dense.get(node, node), inputs=inputs))
    made = {node.output: node for node in dense.values()}
    return _levelled(twin.graph.ending_at(graph.outputs), graph, made, image)


def _levelled(twin: Graph, graph: Graph, dense: dict[str, Node], image: Array) -> Graph:
    """Give each new layer the original's mean and spread, or the twin could die or overflow."""
    wanted, levelled = Executor(graph).tap(dense, image)[1], {}

    def moments(value: torch.Tensor) -> tuple[torch.Tensor, float]:
        mean = value.mean((0, 2, 3), keepdim=True)
        return mean, float((value - mean).square().mean().sqrt())

    def adjust(name: str, value: torch.Tensor) -> torch.Tensor:
        if name not in dense:
            return value
        (mean, spread), (goal, goal_spread) = moments(value), moments(wanted[name])
        gain = goal_spread / spread if spread and goal_spread else 1.0
        shift, (_, weight, bias) = goal - mean * gain, dense[name].inputs
        levelled[weight] = twin.constants[weight] * gain
        levelled[bias] = twin.constants[bias] * gain + shift.flatten().numpy()
        return value * gain + shift

    Executor(twin, hook=adjust)(image)
    return twin.with_constants(levelled)
