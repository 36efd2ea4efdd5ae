"""Putting a feature map's channels in another order, in every tensor and weight that has them."""

from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node


def same_channels(graph: Graph, name: str) -> set[str] | None:
    """The feature maps that have this one's channels, between the layers that mix them. None if
    anything else depends on their order."""
    producers, readers, channels = graph.producers(), graph.readers(), graph.shapes[name][1]
    found, waiting = set[str](), [name]
    while waiting:
        if (name := waiting.pop()) in found:
            continue
        found.add(name)
        shape, inner = graph.shapes[name], name in producers and name not in graph.outputs.values()
        if not inner or len(shape) != 4 or shape[1] != channels:
            return None
        for node in (node for node in (producers[name], *readers[name]) if not _mixes(node)):
            if not _by_channel(graph, node):
                return None
            waiting += [*graph.activations(node), node.output]
    return found


def reordered(graph: Graph, names: set[str], order: Array) -> Graph:
    """`names` are from `same_channels`."""
    constants = dict(graph.constants)
    for node in graph.nodes:
        if _mixes(node) and node.inputs[0] in names:
            constants[node.inputs[1]] = constants[node.inputs[1]].take(order, 1)
        if node.weighted and node.output in names:
            constants |= {name: constants[name][order] for name in node.inputs[1:]}
    return graph.with_constants(constants)


def _mixes(node: Node) -> bool:
    return node.op == "Conv" and node.attrs["group"] == 1


def _by_channel(graph: Graph, node: Node) -> bool:
    if node.weighted:
        return graph.is_depthwise(node)
    if any(graph.constants[name].size > 1 for name in node.inputs if name in graph.constants):
        return False
    spatial = node.op == "ReduceMean" and min(node.attrs["axes"]) > 1
    return node.pointwise or spatial or node.op in ("AveragePool", "MaxPool")
