"""Where Rockchip's NPU rounds, as its simulator shows, and where its toolkit wants a scale.

The toolkit computes a layer in fp16 unless a Q/DQ pair follows it. It then fuses a convolution with
an activation or a residual sum after it, and rounds nothing between the two. Such a pair is only
*nominal*. After a depthwise convolution it does round, except ahead of a ReLU.
"""

from typing import NamedTuple

from torch.nn import functional as F

from edgecnn.backends.onnx.qdq import integer_layers, skip_branches
from edgecnn.calibration.scheme import Scheme
from edgecnn.graph.core import Graph, Node
from edgecnn.passes.functions import Chain, find_chains

_FUSED = ("Clip", "HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Tanh")
_COPYING = ("MaxPool", "Pad", "Resize")
_IN_INT8 = ("Add", "AveragePool", "Mul", "Sub", *_COPYING)


class Roundings(NamedTuple):
    scheme: Scheme
    nominal: list[str]


def roundings_in(graph: Graph) -> Roundings:
    chains = find_chains(graph)
    nodes = _in_int8(graph, chains)
    made, sole, producers = {n.output for n in nodes}, graph.sole_readers(), graph.producers()
    whole = [chain for name, chain in chains.items() if name in made]
    inner = {node.output for chain in whole for node in chain.nodes[:-1]}
    fused = {
        name: after.output
        for name, after in sole.items()
        if name in made and (producers[name].weighted or producers[name].op == "Add")
        if after.output in made and _is_relu(after)
    }
    readers, outputs = graph.readers(), set(graph.outputs.values())
    ahead = [c.root for c in whole if _fuses(c) and set(readers[c.root]) <= set(c.nodes)]
    skips = ((node, skip) for node, skip in skip_branches(graph).items() if node.output in made)
    ahead += [name for node, skip in skips for name in node.inputs if name != skip]
    nominal = [
        name
        for name in ahead
        if name in made - outputs - fused.keys() and producers[name].weighted
        if producers[name].op != "ConvTranspose" and not graph.is_depthwise(producers[name])
    ]
    groups, unrounded = dict[str, list[str]](), {*inner, *fused, *nominal}
    for node in nodes:
        names = [x for x in (*graph.activations(node), node.output) if x not in unrounded]
        for name in names:
            groups.setdefault(name, [name])
        if node.moves or node.op in _COPYING:
            merged = [*dict.fromkeys(x for name in names for x in groups[name])]
            groups |= dict.fromkeys(merged, merged)
    layers = {node.output: 127 for node in nodes if node.weighted}
    leading = _leading_to(graph, {node for node in nodes if node.weighted})
    scheme = Scheme(
        tuple(dict.fromkeys(map(tuple, groups.values()))),
        layers,
        "asymmetric",
        integer_bias=True,
        fused=fused,
        answers=frozenset(layers.keys() - leading),
    )
    return Roundings(scheme, nominal)


def _in_int8(graph: Graph, chains: dict[str, Chain]) -> list[Node]:
    """The layers, and what the NPU computes in int8 between them. What follows the last ones stays
    in fp16, since it may join boxes and scores. So does a normalisation or a softmax."""
    layers = {n for n in integer_layers(graph) if graph.exact.isdisjoint([n.inputs[0], n.output])}
    leading, integer = _leading_to(graph, layers), set(graph.inputs) - graph.exact
    activations = {node for chain in chains.values() if _fuses(chain) for node in chain.nodes}
    found = []
    for node in graph.nodes:
        pools = node.op == "ReduceMean" and node.attrs["axes"] == [2, 3]
        able = pools or node.moves or node.op in _IN_INT8 or node in activations
        between = node.output in leading and integer.issuperset(graph.activations(node))
        if node in layers or (able and between and node.output not in graph.exact):
            found.append(node)
            integer.add(node.output)
    return found


def _leading_to(graph: Graph, layers: set[Node]) -> set[str]:
    """The tensors that any of those layers depends on."""
    found = set[str]()
    for node in reversed(graph.nodes):
        if node in layers or found.intersection(node.outputs):
            found.update(graph.activations(node))
    return found


def _fuses(chain: Chain) -> bool:
    if len(chain.nodes) == 1:
        return chain.nodes[0].op in _FUSED
    return any(map(chain.equals, (F.silu, F.hardswish, F.mish)))


def _is_relu(node: Node) -> bool:
    return node.op == "Relu" or (node.op == "Clip" and node.attrs["min"] == 0)
