"""GPTQ and bias correction, layer by layer, on the input that the int8 layers before really give.

A layer is first fitted to give the float model's output from that input. It so undoes what it can
of the earlier roundings and clippings. Its weights are then rounded one input at a time, while the
rest make up for each error (Frantar et al., "GPTQ", 2022): inputs that move together can stand in
for each other, and their covariance says how. Its bias takes up the mean of the error that is left.
"""

import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.calibration.effort import Effort
from edgecnn.calibration.fake_quantisation import fake_quantised, real_bias, real_layer
from edgecnn.calibration.observers import gated
from edgecnn.calibration.scheme import Affine, Form, IntegerLayer, Quantisation, dynamic_inputs
from edgecnn.calibration.sensitivity import by_channel
from edgecnn.calibration.weights import Bounds, counts, round_to_nearest, stored_bias
from edgecnn.core.arrays import Array, Feed
from edgecnn.core.progress import track
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor, as_tensor
from edgecnn.graph.parallel import Map, workers_for

_SAMPLES_PER_INPUT = 8  # of a block
_FEWEST_ROWS = 4096
_RIDGE = 4.0  # per input and sample: neighbouring places are far from independent

# From what a layer should give and what it gives, by channel, to the error that matters.
Residual = Callable[[Tensor, Tensor], Tensor]

_FEWEST_IMAGES = 4
_PLACES, _IMAGES_FOR_BIAS = 4096, 24  # enough for a channel's mean, and for its upper end
_SELDOM = 0.002

State = dict[str, Tensor]

_PANEL = 64  # inputs whose errors are passed on to the rest in one product
_DAMPING = 0.1
_MOST_WEIGHTS_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Moments:
    """`covariance` is of the values that a layer multiplies, as [groups × blocks, size, size].
    `cross` is theirs with the error of each output, as [groups, blocks, size, outputs]."""

    covariance: Tensor
    cross: Tensor
    samples: int

    def correction(self, step: float) -> Tensor:
        """The change of the weights, by rows, that removes what the inputs predict of the error.

        `step` is that of the inputs. One that hardly varies by a step predicts nothing.
        """
        groups, blocks, size, outputs = self.cross.shape
        variances = self.covariance.diagonal(dim1=1, dim2=2)
        ridge = (0.002 + _RIDGE * size / self.samples) * (variances + variances.mean(1, True))
        damped = self.covariance + torch.diag_embed(ridge + step**2 / 12 + 1e-20)
        change = torch.cholesky_solve(self.cross.flatten(0, 1), torch.linalg.cholesky(damped))
        # Each block would make up for the whole of the same error.
        return change.reshape(groups, -1, outputs).mT.flatten(0, 1).div_(blocks)


def _gather_moments(
    graph: Graph,
    node: Node,
    parameters: tuple[Tensor, Tensor],
    pairs: Sequence[tuple[Tensor, Tensor]],
    residual: Residual,
    largest: int,
) -> Moments:
    """`pairs` holds each image's input and wanted output. A block is no larger than `largest`, nor
    than the samples can describe."""
    (weight, bias), groups = parameters, node.attrs.get("group", 1)
    width, places = weight[0].numel(), math.prod(graph.shapes[node.output]) // len(weight)
    size = _divisor(width, min(largest, places * len(pairs)))
    each = min(places, math.ceil(max(_SAMPLES_PER_INPUT * size, _FEWEST_ROWS) / len(pairs)))
    random, axis = torch.Generator().manual_seed(0), graph.channel_axis(node)
    rows, blocks = weight.reshape(groups, -1, width), groups * width // size
    sums, products = torch.zeros(blocks, size, 1), torch.zeros(blocks, size, size)
    missed, cross = torch.zeros(groups, 1, rows.shape[1]), torch.zeros(rows.mT.shape)
    batch, origin = math.ceil(1024 / each), None
    for start in range(0, len(pairs), batch):
        picks = [
            (x, y, torch.randperm(places, generator=random)[:each])
            for x, y in pairs[start : start + batch]
        ]
        samples = torch.cat([_patches(node, weight.shape[2:], x, at) for x, _, at in picks], 1)
        wanted = torch.cat([by_channel(y, axis).index_select(1, at) for _, y, at in picks], 1)
        given = (rows @ samples.reshape(groups, width, -1)).flatten(0, 1) + bias[:, None]
        errors = residual(wanted, given).reshape(groups, rows.shape[1], -1).mT
        samples = samples.reshape(blocks, size, -1)
        origin = samples.mean(2, True) if origin is None else origin  # keeps float32 exact enough
        samples -= origin
        sums += samples.sum(2, True)
        missed += errors.sum(1, True)
        products.baddbmm_(samples, samples.mT)
        cross.baddbmm_(samples.reshape(groups, width, -1), errors)
    count = each * len(pairs)
    products.baddbmm_(sums, sums.mT, alpha=-1 / count).div_(count)
    cross.baddbmm_(sums.reshape(groups, width, 1), missed, alpha=-1 / count).div_(count)
    return Moments(products, cross.reshape(groups, width // size, size, -1), count)


def _divisor(number: int, most: int) -> int:
    return next(size for size in range(min(number, most), 0, -1) if number % size == 0)


def _patches(node: Node, kernel: Sequence[int], x: Tensor, places: Tensor) -> Tensor:
    """What the layer sees at each of `places`, as columns."""
    if node.op == "Linear":
        return x.reshape(-1, x.shape[-1])[places].T
    top, left, bottom, right = node.attrs["pads"]
    if max(*kernel, *node.attrs["strides"]) == 1 and not any(node.attrs["pads"]):
        return by_channel(x, 1).index_select(1, places)
    x = F.pad(x, (left, right, top, bottom)) if any(node.attrs["pads"]) else x
    (down, across), strides = node.attrs["dilations"], node.attrs["strides"]
    x = x.unfold(2, (kernel[0] - 1) * down + 1, strides[0])
    x = x.unfold(3, (kernel[1] - 1) * across + 1, strides[1])[..., ::down, ::across]
    rows, columns = x.shape[2:4]
    where = places // (rows * columns), places // columns % rows, places % columns
    return x.permute(0, 2, 3, 1, 4, 5)[where].reshape(len(places), -1).T


def gptq_layers(
    form: Form, tensors: dict[str, Affine], images: Sequence[Feed], effort: Effort
) -> dict[str, IntegerLayer]:
    with workers_for(form.graph) as mapped:
        return _layers(form, tensors, images, effort, mapped)


def _layers(
    form: Form, tensors: dict[str, Affine], images: Sequence[Feed], effort: Effort, mapped: Map
) -> dict[str, IntegerLayer]:
    """Early feature maps are large, so few images fit in memory, and few are needed. More are added
    as they shrink."""
    (graph, scheme), teacher = form, Executor(form.graph)
    student = fake_quantised(graph, Quantisation(tensors, dynamic=dynamic_inputs(form)))
    sole, shut = graph.sole_readers(), dict(gated(graph))
    exact, rounded = list[State](), list[State]()
    layers, done = dict[str, IntegerLayer](), 0  # the nodes that those states have passed

    steps = track(_live_bytes(graph), "Rounding the weights", len(graph.nodes))
    for index, live in enumerate(steps):
        if (node := graph.nodes[index]).output not in scheme.layers:
            continue
        exact = list(mapped(partial(_advanced, teacher, done + bool(layers), index + 1), exact))
        rounded = list(mapped(partial(_advanced, student, done, index), rounded))
        more = list(images[len(exact) : max(effort.memory // (2 * live), _FEWEST_IMAGES)])
        exact += mapped(partial(_advanced, teacher, 0, index + 1), map(teacher.start, more))
        rounded += mapped(partial(_advanced, student, 0, index), map(student.start, more))
        done, (x, weight, bias) = index, node.inputs
        bounds = Bounds.of(node, scheme, tensors)
        inputs = (ChainMap(state, student.constants)[x] for state in rounded)
        pairs = list(zip(inputs, (state[node.output] for state in exact), strict=True))
        residual = _residual(sole.get(node.output), tensors.get(node.output), shut.get(node.output))
        step = tensors[x].scale if x in tensors else 0
        if node.output in scheme.paired and x in tensors:
            levels = _levels(pairs, graph.channel_axis(node), tensors[x])
            bounds = replace(bounds, limit=127, levels=levels)
        layer = _rounded(graph, node, bounds, pairs, residual, step, effort.block)
        if len(exact) == len(images):  # no image will pass the earlier layers again
            for passed in (n for n in graph.nodes[:index] if n.output in layers):
                student.constants.pop(passed.inputs[1], None)
        student.constants[weight] = as_tensor(real_layer(node, layer, bounds.source)[0])
        wanted = _corrected_bias(graph, node, student.constants[weight], pairs, residual, mapped)
        stored = stored_bias(wanted, layer.scales, bounds.source)
        layers[node.output] = layer = replace(layer, bias=stored)
        student.constants[bias] = as_tensor(real_bias(layer, bounds.source))
        del pairs
    return layers


def _advanced(executor: Executor, start: int, stop: int, state: State) -> State:
    """The same state, once it has passed those nodes."""
    for node in executor.graph.nodes[start:stop]:
        executor.step(node, state)
    return state


def _levels(pairs: list[tuple[Tensor, Tensor]], axis: int, grid: Affine) -> Array:
    """For each input channel, a stored value that is seldom passed, counted from 0 to 255."""
    rows = (by_channel(x, axis) for x, _ in pairs)
    values = torch.cat([row[:, :: row.shape[1] * len(pairs) // _PLACES + 1] for row in rows], 1)
    seldom = values.topk(math.ceil(values.shape[1] * _SELDOM)).values[:, -1]
    return (seldom / grid.scale + grid.zero_point + 128).numpy()


def _residual(reader: Node | None, grid: Affine | None, shut: float | None) -> Residual:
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
    residual: Residual,
    step: float,
    block: int,
) -> IntegerLayer:
    weight, bias = (as_tensor(graph.constants[name]) for name in node.inputs[1:])
    if node.facts.weight_axis or counts(weight.numpy(), bounds.limit):
        return round_to_nearest(node, bounds, weight.numpy(), bias.numpy())
    moments = _gather_moments(graph, node, (weight, bias), pairs, residual, block)
    weight = moments.correction(step).reshape(weight.shape).add_(weight)
    layer = round_to_nearest(node, bounds, weight.numpy(), bias.numpy())
    scales, groups = as_tensor(layer.scales), node.attrs.get("group", 1)
    integers = _gptq(weight, scales, bounds.limit, groups, moments.covariance, moments.samples)
    return replace(layer, weight=integers.numpy())


def _corrected_bias(
    graph: Graph,
    node: Node,
    rounded: Tensor,
    pairs: list[tuple[Tensor, Tensor]],
    residual: Residual,
    mapped: Map,
) -> Array:
    weight, bias = (as_tensor(graph.constants[name]) for name in node.inputs[1:])
    axis = graph.channel_axis(node)
    mean = sum((x for x, _ in pairs), torch.zeros(())) / len(pairs)  # the layer is linear
    exact, actual = (node.run(mean, w, None) for w in (weight, rounded))
    bias = bias + by_channel(exact - actual, axis).mean(1)
    places = exact.numel() // len(bias)

    def missed(pair: tuple[Tensor, Tensor]) -> Tensor:
        return by_channel(residual(pair[1], node.run(pair[0], rounded, bias)), axis).mean(1)

    errors = list(mapped(missed, pairs[: max(_PLACES // places, _IMAGES_FOR_BIAS)]))
    return (bias + torch.stack(errors).mean(0)).numpy()


def _live_bytes(graph: Graph) -> list[int]:
    """For each node, the most that one image's activations take from there on."""
    last = {name: nodes[-1] for name, nodes in graph.readers().items()}
    live, sizes = set(graph.inputs), []
    for node in graph.nodes:
        live = {name for name in live if last.get(name) is not node} | set(node.outputs)
        sizes.append(4 * max(sum(math.prod(graph.shapes[name]) for name in live), 1))
    return list(itertools.accumulate(reversed(sizes), max))[::-1]


def _gptq(
    weight: Tensor, scales: Tensor, limit: int, groups: int, covariance: Tensor, samples: int
) -> Tensor:
    """The int8 weights, for one scale per row of `weight`."""
    blocks, size, _ = covariance.shape
    order, spread = _plan(covariance, samples)
    weight_rows = weight.reshape(groups, len(weight) // groups, blocks // groups, size)
    result = torch.empty(weight_rows.shape, dtype=torch.int8)
    step = max(1, _MOST_WEIGHTS_AT_ONCE // (blocks * size))
    for start in range(0, weight_rows.shape[1], step):
        part = slice(start, start + step)
        steps = weight_rows[:, part] / scales.reshape(groups, -1, 1, 1)[:, part]
        steps = steps.permute(0, 2, 3, 1).reshape(blocks, size, -1)
        index = order[..., None].expand_as(steps)
        steps.scatter_(1, index, _round(steps.gather(1, index), spread, limit))
        result[:, part] = steps.reshape(groups, blocks // groups, size, -1).permute(0, 3, 1, 2)
    return result.reshape(weight.shape)


def _plan(covariance: Tensor, samples: int) -> tuple[Tensor, Tensor]:
    """The order to round in, strongest input first, and the share of each earlier input's error
    that each input takes on."""
    size = covariance.shape[1]
    variances = covariance.diagonal(dim1=1, dim2=2)
    # Few samples show likenesses that are not there, so they are trusted less.
    damping = 0.002 + _DAMPING * size / samples
    variances += damping * (variances + variances.mean(1, True)) + 1e-20
    rising = variances.argsort(1)
    rows = covariance.gather(1, rising[..., None].expand_as(covariance))
    lower = torch.linalg.cholesky(rows.gather(2, rising[:, None].expand_as(covariance)))
    lower /= lower.diagonal(dim1=1, dim2=2)[:, None].clone()
    return rising.flip(1), lower.flip(1, 2).mT.contiguous()


def _round(steps: Tensor, spread: Tensor, limit: int) -> Tensor:
    """`steps` is [blocks, inputs, rows], in units of each row's scale."""
    rounded, errors = steps.clone(), torch.zeros_like(steps)
    for start in range(0, steps.shape[1], _PANEL):
        stop = min(start + _PANEL, steps.shape[1])
        rounded[:, start:stop] += spread[:, start:stop, :start] @ errors[:, :start]
        for index in range(start, stop):
            value = rounded[:, index : index + 1]
            value += spread[:, index : index + 1, start:index] @ errors[:, start:index]
            errors[:, index] = steps[:, index] - value.round_().clamp_(-limit, limit)[:, 0]
    return rounded
