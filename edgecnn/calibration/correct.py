"""Rounding the layers in order, each on the input that the int8 layers before it really give.

A layer is first fitted to give the float model's output from that input. It so undoes what it can
of the earlier roundings and clippings, and its bias takes up the mean of the rest.
"""

import itertools
import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from edgecnn.calibration.effort import Effort
from edgecnn.calibration.feedback import round_with_feedback
from edgecnn.calibration.gradients import by_channel
from edgecnn.calibration.regression import Miss, gather_moments
from edgecnn.calibration.saturation import gated
from edgecnn.calibration.scheme import Affine, Form, IntegerLayer, Quantisation
from edgecnn.calibration.simulate import real_bias, real_layer, simulator
from edgecnn.calibration.weights import Bounds, counts, round_to_nearest, stored_bias
from edgecnn.core.arrays import Array, Feed
from edgecnn.core.progress import track
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor, as_tensor

_FEWEST_IMAGES = 4
_PLACES, _IMAGES_FOR_BIAS = 4096, 24  # enough for a channel's mean, and for its upper end
_SELDOM = 0.002

State = dict[str, Tensor]


@torch.no_grad()
def corrected_layers(
    form: Form,
    tensors: dict[str, Affine],
    images: Sequence[Feed],
    effort: Effort,
    fitted: dict[str, Array] | None = None,
    start: Mapping[str, Array] | None = None,
) -> dict[str, IntegerLayer]:
    """The fit begins at the weights and biases in `start`, or else at the graph's own. `fitted`
    is given them as they were before rounding.

    Early maps are large, so few images fit in memory, and few are needed. More join as they shrink.
    """
    (graph, scheme), teacher = form, Executor(form.graph)
    graph = graph.with_constants(start or {})
    student = simulator(graph, Quantisation(tensors))
    sole, shut = graph.sole_readers(), dict(gated(graph))
    states: list[tuple[State, State]] = []
    layers = {}
    steps = track(_live_bytes(graph), "Rounding the weights", len(graph.nodes))
    for index, live in enumerate(steps):
        node, room = graph.nodes[index], max(effort.memory // (2 * live), _FEWEST_IMAGES)
        for image in images[len(states) : room]:
            states.append((_run_to(teacher, image, index), _run_to(student, image, index)))
        for exact, _ in states:
            teacher.step(node, exact)
        if node.output in scheme.layers:
            x, weight, bias = node.inputs
            bounds = Bounds.of(node, scheme, tensors)
            pairs = [(ChainMap(own, student.constants)[x], y[node.output]) for y, own in states]
            miss = _miss(sole.get(node.output), tensors.get(node.output), shut.get(node.output))
            step = tensors[x].scale if x in tensors else 0
            if node.output in scheme.paired and x in tensors:
                levels = _levels(pairs, graph.channel_axis(node), tensors[x])
                bounds = replace(bounds, limit=127, levels=levels)
            layer, real = _rounded(graph, node, bounds, pairs, miss, step, effort.block)
            if fitted is not None:
                fitted |= {weight: real.numpy(), bias: _bias(graph, node, real, pairs, miss)}
            student.constants[weight] = as_tensor(real_layer(node, layer, bounds.source)[0])
            wanted = _bias(graph, node, student.constants[weight], pairs, miss)
            stored = stored_bias(wanted, layer.scales, bounds.source)
            layers[node.output] = layer = replace(layer, bias=stored)
            student.constants[bias] = as_tensor(real_bias(layer, bounds.source))
            del pairs, real
        for _, own in states:
            student.step(node, own)
        if node.output in scheme.layers and len(states) == len(images):
            del student.constants[weight]
    return layers


def _run_to(executor: Executor, image: Feed, stop: int) -> State:
    state = executor.start(image)
    for node in executor.graph.nodes[:stop]:
        executor.step(node, state)
    return state


def _levels(pairs: list[tuple[Tensor, Tensor]], axis: int, grid: Affine) -> Array:
    """For each input channel, a stored value that is seldom passed, counted from 0 to 255."""
    rows = (by_channel(x, axis) for x, _ in pairs)
    values = torch.cat([row[:, :: row.shape[1] * len(pairs) // _PLACES + 1] for row in rows], 1)
    seldom = values.topk(math.ceil(values.shape[1] * _SELDOM)).values[:, -1]
    return (seldom / grid.scale + grid.zero_point + 128).numpy()


def _miss(reader: Node | None, grid: Affine | None, shut: float | None) -> Miss:
    """Most of an error lies where a ReLU or a gate removes it. Correcting that part would move it
    to all the other places."""
    low, high = -math.inf if shut is None else shut, math.inf
    if reader and reader.op in ("Relu", "Clip"):
        low, high = reader.attrs.get("min", 0), reader.attrs.get("max", math.inf)
    if grid:
        low, high = max(low, grid.bounds[0]), min(high, grid.bounds[1])
    return lambda wanted, given: wanted.clamp(low, high) - given.clamp(low, high)


def _rounded(
    graph: Graph,
    node: Node,
    bounds: Bounds,
    pairs: list[tuple[Tensor, Tensor]],
    miss: Miss,
    step: float,
    block: int,
) -> tuple[IntegerLayer, Tensor]:
    """The layer, and the weight that it was rounded from."""
    weight, bias = (as_tensor(graph.constants[name]) for name in node.inputs[1:])
    if node.facts.weight_axis or counts(weight.numpy(), bounds.limit):
        return round_to_nearest(node, bounds, weight.numpy(), bias.numpy()), weight
    moments = gather_moments(graph, node, (weight, bias), pairs, miss, block)
    weight = moments.correction(step).reshape(weight.shape).add_(weight)
    layer = round_to_nearest(node, bounds, weight.numpy(), bias.numpy())
    scales, groups = as_tensor(layer.scales), node.attrs.get("group", 1)
    integers = round_with_feedback(
        weight, scales, bounds.limit, groups, moments.covariance, moments.samples
    )
    return replace(layer, weight=integers.numpy()), weight


def _bias(
    graph: Graph, node: Node, rounded: Tensor, pairs: list[tuple[Tensor, Tensor]], miss: Miss
) -> Array:
    weight, bias = (as_tensor(graph.constants[name]) for name in node.inputs[1:])
    axis = graph.channel_axis(node)
    mean = sum((x for x, _ in pairs), torch.zeros(())) / len(pairs)  # the layer is linear
    exact, actual = (node.run(mean, w, None) for w in (weight, rounded))
    bias = bias + by_channel(exact - actual, axis).mean(1)
    places = exact.numel() // len(bias)
    errors = [
        by_channel(miss(y, node.run(x, rounded, bias)), axis).mean(1)
        for x, y in pairs[: max(_PLACES // places, _IMAGES_FOR_BIAS)]
    ]
    return (bias + torch.stack(errors).mean(0)).numpy()


def _live_bytes(graph: Graph) -> list[int]:
    """For each node, the most that one image's activations take from there on."""
    last = {name: nodes[-1] for name, nodes in graph.readers().items()}
    live, sizes = set(graph.inputs), []
    for node in graph.nodes:
        live = {name for name in live if last.get(name) is not node} | set(node.outputs)
        sizes.append(4 * max(sum(math.prod(graph.shapes[name]) for name in live), 1))
    return list(itertools.accumulate(reversed(sizes), max))[::-1]
