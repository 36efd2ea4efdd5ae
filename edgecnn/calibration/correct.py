"""Rounding the layers in order, each on the input that the int8 layers before it really give.

Each bias then takes up the mean error of all that came before.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from edgecnn.calibration.effort import Effort
from edgecnn.calibration.feedback import covariances, round_with_feedback
from edgecnn.calibration.gradients import by_channel
from edgecnn.calibration.scheme import Affine, IntegerLayer, Quantisation, Scheme
from edgecnn.calibration.simulate import real_layer, simulator
from edgecnn.calibration.weights import round_to_nearest, stored_bias
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor, as_tensor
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
    targets = _mean_outputs(graph, scheme, images)
    executor = simulator(graph, Quantisation(tensors, {}))
    states = [executor.start(as_tensor(image)) for image in images]
    layers = {}
    for node in track(graph.nodes, "Rounding the weights", len(graph.nodes)):
        if node.output not in scheme.layers:
            for state in states:
                executor.step(node, state)
            continue
        source = tensors[node.inputs[0]] if scheme.integer_bias else None
        inputs = [
            state.get(node.inputs[0], executor.constants.get(node.inputs[0])) for state in states
        ]
        layer = _rounded(graph, node, scheme.layers[node.output], source, inputs, effort)
        _use(executor, node, layer, source)
        # The layer is linear, so its output for the mean input is its mean output.
        mean = next(executor.compute(node, {node.inputs[0]: sum(inputs) / len(inputs)}))
        error = targets[node.output] - _channel_means(graph, node, mean)
        bias = (executor.constants[node.inputs[2]] + error).numpy()
        layer = IntegerLayer(layer.weight, layer.scales, stored_bias(bias, layer.scales, source))
        _use(executor, node, layer, source)
        del inputs
        for state in states:
            executor.step(node, state)
        layers[node.output] = layer
        del executor.constants[node.inputs[1]]
    return layers


def _rounded(
    graph: Graph,
    node: Node,
    limit: int,
    source: Affine | None,
    inputs: list[Tensor],
    effort: Effort,
) -> IntegerLayer:
    layer = round_to_nearest(graph, node, limit, source)
    if node.op == "ConvTranspose":
        return layer
    weight, groups = as_tensor(graph.constants[node.inputs[1]]), node.attrs.get("group", 1)
    statistics = covariances(graph, node, inputs, effort.block)
    integers = round_with_feedback(weight, as_tensor(layer.scales), limit, groups, *statistics)
    return IntegerLayer(integers.numpy(), layer.scales, layer.bias)


def _use(executor: Executor, node: Node, layer: IntegerLayer, source: Affine | None) -> None:
    real = map(as_tensor, real_layer(node, layer, source))
    executor.constants.update(zip(node.inputs[1:], real, strict=True))


def _channel_means(graph: Graph, node: Node, output: Tensor) -> Tensor:
    return by_channel(output, graph.channel_axis(node)).mean(1)


def _mean_outputs(graph: Graph, scheme: Scheme, images: Sequence[Array]) -> dict[str, Tensor]:
    producers, means = graph.producers(), dict.fromkeys(scheme.layers, torch.zeros(()))

    def note(name: str, value: Tensor) -> Tensor:
        if name in means:
            means[name] = means[name] + _channel_means(graph, producers[name], value) / len(images)
        return value

    executor = Executor(graph, hook=note)
    for image in track(images, "Measuring the layers", len(images)):
        executor(image)
    return means


def _live_bytes(graph: Graph) -> int:
    """The most that one image's activations take between two nodes."""
    last = {name: nodes[-1] for name, nodes in graph.readers().items()}
    live, most = {graph.input}, 1
    for node in graph.nodes:
        live = {name for name in live if last.get(name) is not node} | set(node.outputs)
        most = max(most, sum(math.prod(graph.shapes[name]) for name in live))
    return 4 * most
