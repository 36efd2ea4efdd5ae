"""A graph cut at its layers, so that two forms of it can be compared piece by piece."""

import math
from collections.abc import Collection

from edgecnn.graph.core import Graph


def size_of(graph: Graph, name: str) -> int:
    return math.prod(graph.shapes[name])


def sections(graph: Graph, starts: Collection[str] | None = None) -> dict[str, str]:
    """For each node's output, the last of `starts` up to there. By default, those are the outputs
    of the layers that give a whole feature map. A squeeze-and-excite gate so goes with its own."""
    if starts is None:
        channels = {n.output: graph.shapes[n.output][graph.channel_axis(n)] for n in graph.layers()}
        starts = {name for name, count in channels.items() if size_of(graph, name) > count}
    found, current = {}, ""
    for node in graph.nodes:
        found[node.output] = current = node.output if node.output in starts else current
    return found
