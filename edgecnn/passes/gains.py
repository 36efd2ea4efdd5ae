"""Gains: multiplications per channel, which let cross-layer equalisation cross an activation.

A factor passes through a ReLU unchanged, but not through SiLU, hard-swish or ReLU6's bound. In the
networks that use those, a few large channels would otherwise set the scale for all the others.
Each function can be limited to `only` some of the graph's sections.
"""

import math
from collections.abc import Callable, Collection

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from edgecnn.graph.build import Rewriter, rewrite
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.scaling import scale_outputs
from edgecnn.passes import affine
from edgecnn.passes.functions import Chain, as_multiple, find_chains


def add_gains(graph: Graph, only: Collection[str] | None = None) -> Graph:
    """For runtimes that apply an activation in float: a gain per channel follows it, which they
    fold into the next rounding. So does one after each squeeze-and-excite product."""
    producers, axes, wanted = graph.producers(), dict[str, int](), _within(graph, only)
    for name, chain in find_chains(graph).items():
        layer = producers.get(chain.root)
        if layer and layer.weighted and not _passes_factors(chain) and _is_map(graph, name, layer):
            axes[name] = graph.channel_axis(layer)

    def rule(b: Rewriter, node: Node) -> str | None:
        axis = 1 if _excites(b.graph, node) else axes.get(node.output)
        if axis is None or node.output not in wanted:
            return None
        shape = [size if index == axis else 1 for index, size in enumerate(b.shape(node.output))]
        return b.add("Mul", b.add(node.op, *node.inputs, **node.attrs), np.ones(shape))

    return rewrite(graph, rule)


def split_products(graph: Graph, only: Collection[str] | None = None) -> Graph:
    """For runtimes that round before an activation too: SiLU and hard-swish become x times a gate
    that reads x through a gain per channel. x and the product can then carry a factor."""
    readers, functions = graph.readers(), dict[str, tuple[str, Callable[[Tensor], Tensor]]]()
    wanted = _within(graph, only)
    for name, chain in find_chains(graph).items():
        if (
            name in wanted
            and set(readers[chain.root]) <= set(chain.nodes)
            and chain.root not in graph.outputs.values()
        ):
            functions[name] = (chain.root, chain)

    def rule(b: Rewriter, node: Node) -> str | None:
        x, function = functions.get(node.output, ("", F.relu))
        layer = b.producer(x)
        for hard in (True, False) if layer and layer.weighted else ():
            if layer and (fit := as_multiple(function, F.hardswish if hard else F.silu)):
                return _product(b, layer, hard, *fit)
        return None

    return affine.as_depthwise(affine.fold_into_next(rewrite(graph, rule)))


def _within(graph: Graph, only: Collection[str] | None) -> set[str]:
    return {name for name, start in sections(graph).items() if only is None or start in only}


def _product(b: Rewriter, layer: Node, hard: bool, gain: float, shift: float) -> str:
    axis, constants = b.graph.channel_axis(layer), b.constants
    ones = np.ones(b.shape(layer.output)[axis], np.float32)
    gain /= 6 if hard else 1  # the hard gate is a ReLU6, which a convolution applies for nothing
    _, weight, bias = layer.inputs
    constants[weight] = scale_outputs(constants[weight], layer, ones * gain)
    constants[bias] = constants[bias] * gain
    opening = affine.depthwise(b, layer.output, axis, ones / gain, ones * (3 if hard else 0))
    gate = b.add("Clip", opening, min=0.0, max=6.0) if hard else b.add("Sigmoid", opening)
    y = b.add("Mul", layer.output, gate)
    if not shift:
        return y
    ones = ones.reshape([-1 if index == axis else 1 for index in range(len(b.shape(y)))])
    return b.add("Add", b.add("Mul", y, ones), ones * shift)


def _passes_factors(chain: Chain) -> bool:
    return chain.equals(lambda x: chain(2 * x) / 2)


def _is_map(graph: Graph, name: str, layer: Node) -> bool:
    return graph.shapes[name][graph.channel_axis(layer)] > 1


def _excites(graph: Graph, node: Node) -> bool:
    if node.op != "Mul" or len(graph.activations(node)) < 2:
        return False
    small, large = sorted((graph.shapes[name] for name in node.inputs), key=np.prod)
    return len(large) == 4 and large[1] > 1 and small == (*large[:2], 1, 1) != large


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
