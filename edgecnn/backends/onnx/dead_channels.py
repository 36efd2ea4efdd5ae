"""Leaving out of a Q/DQ graph the channels that cannot change a result.

`lowering/dead_channels.py` finds them in a fully integer program, by its kernels' own arithmetic.
Here the layers give floats, and only a rounding makes a faint channel constant.
"""

from dataclasses import replace

import numpy as np

from edgecnn.calibration.fake_quantisation import real_layer
from edgecnn.calibration.scheme import Quantisation
from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import as_tensor

_RISING = ("Clip", "MaxPool", "Quantize", "Relu")


def without_dead_channels(
    graph: Graph, quantisation: Quantisation, width: int, paired: bool = False
) -> tuple[Graph, Quantisation]:
    """Those between two convolutions that are constant, or that the second ignores. What is left is
    a multiple of the kernels' `width`. With `paired`, each channel keeps its neighbour."""
    sole = graph.sole_readers()
    for first in (node for node in graph.nodes if _mixes(node, quantisation)):
        path = [first]
        while (node := sole.get(path[-1].output)) and _keeps_channels(graph, node, quantisation):
            path.append(node)
        if node and _mixes(node, quantisation) and first.inputs[0] in quantisation.tensors:
            graph, quantisation = _narrowed(graph, quantisation, path, node, width, paired)
    return graph, quantisation


def _mixes(node: Node, quantisation: Quantisation) -> bool:
    return node.op == "Conv" and node.attrs["group"] == 1 and node.output in quantisation.layers


def _keeps_channels(graph: Graph, node: Node, quantisation: Quantisation) -> bool:
    alike = graph.shapes[node.output][1:2] == graph.shapes[node.inputs[0]][1:2]
    depthwise = graph.is_depthwise(node) and node.output in quantisation.layers
    return alike and (depthwise or node.op in _RISING)


def _ends(path: list[Node], quantisation: Quantisation) -> Array:
    """The least and the most that each channel can be after those nodes, whatever the input."""
    ends = np.array(quantisation.tensors[path[0].inputs[0]].bounds, np.float32).reshape(2, 1)
    for node in path:
        if node.weighted:
            if any(node.attrs["pads"]):
                ends = np.stack([ends[0].clip(max=0), ends[1].clip(min=0)])
            weight, bias = real_layer(node, quantisation.layers[node.output], None)
            above, below = (x.sum((1, 2, 3)) for x in (weight.clip(min=0), weight.clip(max=0)))
            ends = np.asarray(above * ends + below * ends[::-1] + bias, np.float32)
        elif node.pointwise:
            ends = node.run(as_tensor(ends)).numpy()
        if grid := quantisation.tensors.get(node.output):
            ends = grid.dequantise(grid.quantise(ends))
    return ends


def _narrowed(
    graph: Graph, quantisation: Quantisation, path: list[Node], last: Node, width: int, paired: bool
) -> tuple[Graph, Quantisation]:
    layers, (low, high) = dict(quantisation.layers), _ends(path, quantisation)
    reader = layers[last.output]
    constant = (low == high) & ((low == 0) | (not any(last.attrs["pads"])))
    dead = constant | ~reader.weight.any((0, 2, 3))
    if paired:
        dead = np.pad(dead, (0, len(dead) % 2)).reshape(-1, 2).all(1).repeat(2)[: len(dead)]
    count = max(-(-int((~dead).sum()) // width) * width, width)
    if count >= len(dead):
        return graph, quantisation
    kept, gone = map(np.sort, np.split(np.argsort(dead, kind="stable"), [count]))
    folded = real_layer(last, reader, None)[0][:, gone].sum((2, 3)) @ low[gone]
    layers[last.output] = replace(reader, weight=reader.weight[:, kept], bias=reader.bias + folded)
    constants = {last.inputs[1]: graph.constants[last.inputs[1]][:, kept]}
    for node in (node for node in path if node.weighted):
        layer = layers[node.output]
        layers[node.output] = replace(layer, **{k: x[kept] for k, x in vars(layer).items()})
        constants |= {name: graph.constants[name][kept] for name in node.inputs[1:]}
    shapes = {**graph.shapes, **{name: x.shape for name, x in constants.items()}}
    shapes |= {n.output: (shapes[n.output][0], count, *shapes[n.output][2:]) for n in path}
    depthwise = {node.output for node in path[1:] if node.weighted}
    nodes = [
        replace(n, attrs=n.attrs | {"group": count}) if n.output in depthwise else n
        for n in graph.nodes
    ]
    graph = replace(graph.with_constants(constants), shapes=shapes, nodes=nodes)
    return graph, replace(quantisation, layers=layers)
