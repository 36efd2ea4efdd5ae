"""Bands: a cheaper way than gains to keep a few large channels from setting the scale for all.

A convolution, its activation and the depthwise layer after it never mix their channels. So the
channels can be sorted by size and cut into bands, each of which goes through those three with
scales of its own. That adds no pass over the large feature map, and one copy of the next.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.graph.build import Rewriter, rewrite
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.reorder import reordered, same_channels
from edgecnn.passes.functions import Chain, find_chains

_MOST_BANDS, _WIDTH = 4, 8  # kernels work on multiples of so many channels
_WORTH_A_BAND = 0.8  # of the noise without it
_FAINTEST = 1.0  # a smaller channel still needs the range in which its activation bends


class Stretch(NamedTuple):
    layer: Node
    activation: Chain
    depthwise: Node


def stretches(graph: Graph) -> dict[str, Stretch]:
    """Those that can go in bands, by the first layer's output."""
    producers, readers, sole, found = graph.producers(), graph.readers(), graph.sole_readers(), {}
    for name, chain in find_chains(graph).items():
        layer, after = producers.get(chain.root), sole.get(name)
        if not (layer and layer.op == "Conv" and layer.attrs["group"] == 1):
            continue
        inner = {chain.root, *(node.output for node in chain.nodes[:-1])}
        closed = all(reader in chain.nodes for x in inner for reader in readers[x])
        if closed and after and graph.is_depthwise(after) and same_channels(graph, name):
            found[chain.root] = Stretch(layer, chain, after)
    return found


def in_bands(graph: Graph, peaks: Mapping[str, Array]) -> Graph:
    """`peaks` has each channel's largest value, for some of the graph's `stretches`."""
    found, cut = stretches(graph), dict[str, tuple[Stretch, list[int]]]()
    for name in (name for name in found if name in peaks):
        sizes = np.maximum(peaks[name], _FAINTEST)
        order, names = np.argsort(-sizes, kind="stable"), same_channels(graph, name)
        alone = names and not any(other.layer.output in names for other, _ in cut.values())
        if names and alone and len(edges := _edges(sizes[order])) > 2:
            graph = reordered(graph, names, order)
            cut[found[name].depthwise.output] = found[name], edges

    def rule(b: Rewriter, node: Node) -> str | None:
        if node.output not in cut:
            return None
        stretch, edges = cut[node.output]
        first = next(each for each in b.nodes if each.output == stretch.layer.output)
        stretch = stretch._replace(layer=first)  # whose input may have a new name
        return b.add("Concat", *(_band(b, stretch, slice(*x)) for x in pairwise(edges)), axis=1)

    return rewrite(graph, rule)


def _edges(sizes: Array) -> list[int]:
    """Of the bands, for falling sizes. A channel's noise goes by its band's step over its size."""

    def noise(edges: list[int]) -> float:
        return sum(float(np.square(sizes[a] / sizes[a:z]).sum()) for a, z in pairwise(edges))

    edges = [0, len(sizes)]
    while len(edges) <= _MOST_BANDS:
        options = (sorted({*edges, edge}) for edge in range(0, len(sizes), _WIDTH))
        if noise(best := min(options, key=noise)) > _WORTH_A_BAND * noise(edges):
            break
        edges = best
    return edges


def _band(b: Rewriter, stretch: Stretch, band: slice) -> str:
    def convolved(x: str, layer: Node, group: int) -> str:
        weight, bias = (b.constants[name][band] for name in layer.inputs[1:])
        b.layer = layer.layer
        return b.add("Conv", x, weight, bias, **(layer.attrs | {"group": group}))

    names = {stretch.layer.output: convolved(stretch.layer.inputs[0], stretch.layer, 1)}
    for node in stretch.activation.nodes:
        b.layer, node = node.layer, replace(node, inputs=[names.get(x, x) for x in node.inputs])
        names[node.output] = y = b.add(node.op, *node.inputs, **node.attrs)
    return convolved(y, stretch.depthwise, band.stop - band.start)
