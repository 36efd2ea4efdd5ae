"""Rounding the layers in order, each on the input that the int8 layers before it really give.

A bias takes up the mean error of its own layer's weights, and no more. The mean error of earlier
activations lies mostly where a ReLU removes it, and a bias would move it to all the other places.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from edgecnn.calibration.effort import Effort
from edgecnn.calibration.feedback import covariances, round_with_feedback
from edgecnn.calibration.gradients import by_channel
from edgecnn.calibration.scheme import Affine, IntegerLayer, Quantisation, Scheme
from edgecnn.calibration.simulate import real_bias, real_layer, simulator
from edgecnn.calibration.weights import Bounds, round_to_nearest, stored_bias
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import as_tensor
from edgecnn.graph.operators import OPERATORS
from edgecnn.progress import track
from edgecnn.runtime.board.spec import Array

_FEWEST_IMAGES = 4


@torch.no_grad()
def corrected_layers(
    graph: Graph,
    scheme: Scheme,
    tensors: dict[str, Affine],
    images: Sequence[Array],
    effort: Effort,
) -> dict[str, IntegerLayer]:
    images = images[: max(effort.memory // _live_bytes(graph), _FEWEST_IMAGES)]
    executor = simulator(graph, Quantisation(tensors, {}))
    states = [executor.start(as_tensor(image)) for image in images]
    layers = {}
    for node in track(graph.nodes, "Rounding the weights", len(graph.nodes)):
        if node.output in scheme.layers:
            x, weight, bias = node.inputs
            bounds = Bounds.of(node, scheme, tensors)
            source = bounds.source
            inputs = [state[x] if x in state else executor.constants[x] for state in states]
            layer = _rounded(graph, node, bounds, inputs, effort)
            executor.constants[weight] = as_tensor(real_layer(node, layer, source)[0])
            wanted = _bias(graph, node, executor.constants[weight], inputs)
            layers[node.output] = replace(layer, bias=stored_bias(wanted, layer.scales, source))
            executor.constants[bias] = as_tensor(real_bias(layers[node.output], source))
            del inputs
        for state in states:
            executor.step(node, state)
        if node.output in scheme.layers:
            del executor.constants[weight]
    return layers


def _rounded(
    graph: Graph, node: Node, bounds: Bounds, inputs: list[Tensor], effort: Effort
) -> IntegerLayer:
    layer = round_to_nearest(graph, node, bounds)
    if node.op == "ConvTranspose":
        return layer
    weight, groups = as_tensor(graph.constants[node.inputs[1]]), node.attrs.get("group", 1)
    statistics = covariances(graph, node, inputs, effort.block)
    integers = round_with_feedback(
        weight, as_tensor(layer.scales), bounds.limit, groups, *statistics
    )
    return replace(layer, weight=integers.numpy())


def _bias(graph: Graph, node: Node, rounded: Tensor, inputs: list[Tensor]) -> Array:
    weight, bias = (as_tensor(graph.constants[name]) for name in node.inputs[1:])
    mean = reduce(torch.add, inputs) / len(inputs)  # the layer is linear
    exact, actual = (OPERATORS[node.op](node.attrs, mean, w, None) for w in (weight, rounded))
    return (bias + by_channel(exact - actual, graph.channel_axis(node)).mean(1)).numpy()


def _live_bytes(graph: Graph) -> int:
    """The most that one image's activations take between two nodes."""
    last = {name: nodes[-1] for name, nodes in graph.readers().items()}
    live, most = {graph.input}, 1
    for node in graph.nodes:
        live = {name for name in live if last.get(name) is not node} | set(node.outputs)
        most = max(most, sum(math.prod(graph.shapes[name]) for name in live))
    return 4 * most
