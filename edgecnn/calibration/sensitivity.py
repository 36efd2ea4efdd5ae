"""Sensitivity analysis: the noise that each rounding causes in the outputs.

One backward pass from a random direction of the outputs gives, for any small error anywhere, a
sample of the error that it causes in them. Its square, averaged over images, is the noise power.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from edgecnn.calibration.scheme import Form, Quantisation, fake_dynamic, rounded_tensors
from edgecnn.core.arrays import Feed
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor, as_tensor
from edgecnn.graph.parallel import each_image
from edgecnn.graph.scaling import per_output

T = TypeVar("T")

# Brings the outputs to the units in which their errors count alike. It must be linear.
Measure = Callable[[list[Tensor]], list[Tensor]]
Traced = dict[str, tuple[Tensor, Tensor]]


class Probe(NamedTuple):
    """Images, and the measure of the errors in their outputs."""

    images: Sequence[Feed]
    measure: Measure

    def first(self, count: int) -> "Probe":
        return Probe(self.images[:count], self.measure)


def trace(
    graph: Graph,
    names: Collection[str],
    probe: Probe,
    description: str,
    digest: Callable[[Traced], T],
) -> Iterator[T]:
    """For each image, the `digest` of the value and the gradient of each named activation. Several
    are made at once, so that function must change nothing."""
    executor, random = Executor(graph), torch.Generator().manual_seed(0)

    def directed(image: Feed) -> tuple[Feed, list[Tensor]]:
        shapes = (graph.shapes[name] for name in graph.outputs.values())
        return image, [torch.randint(2, shape, generator=random) * 2.0 - 1 for shape in shapes]

    def traced(given: tuple[Feed, list[Tensor]]) -> T:
        values: dict[str, Tensor] = {}

        def keep(name: str, value: Tensor) -> Tensor:
            if name in names:
                # A view of its own, or a Quantize would share the gradient of its input's readers.
                tracked = value.requires_grad
                values[name] = value.view_as(value) if tracked else value.detach().requires_grad_()
            return values.get(name, value)

        with torch.enable_grad():
            results = probe.measure(executor.with_hook(keep).run(given[0]))
            outputs = [y for y in results if y.requires_grad]
            signs = [x for x, y in zip(given[1], results, strict=False) if y.requires_grad]
            found = (
                torch.autograd.grad(outputs, list(values.values()), signs, allow_unused=True)
                if outputs
                else [None] * len(values)
            )
        # No gradient crosses a foreign operator, and none is defined at the root of zero.
        return digest(
            {
                name: (x.detach(), torch.zeros_like(x) if g is None else g.nan_to_num(0, 0, 0))
                for (name, x), g in zip(values.items(), found, strict=True)
            }
        )

    return each_image(graph, traced, map(directed, probe.images), description, len(probe.images))


def reduced_axes(values: Tensor, shape: Sequence[int]) -> list[int]:
    """Those that `shape` lacks or has only one index of."""
    return [a for a, size in enumerate(values.shape) if size > 1 and (not shape or shape[a] == 1)]


def sum_to(values: Tensor, shape: Sequence[int]) -> Tensor:
    axes = reduced_axes(values, shape)
    return (values.sum(axes) if axes else values).reshape(tuple(shape))


def by_channel(values: Tensor, axis: int) -> Tensor:
    """One row per index of `axis`."""
    return values.movedim(axis, 0).reshape(values.shape[axis] if values.ndim else 1, -1)


def channel_axis(graph: Graph, name: str) -> int:
    """Feature maps have their channels first, and sequences last."""
    return 1 if len(graph.shapes[name]) == 4 else len(graph.shapes[name]) - 1


@dataclass(frozen=True)
class Site:
    """One rounding: of the `weights` of the node whose output is `name`, or else of that tensor."""

    name: str
    weights: bool
    noise: float


def noise_sites(
    form: Form, quantisation: Quantisation, probe: Probe, corrected: bool
) -> list[Site]:
    """Worst first, to first order. With `corrected` biases, the weights' mean error is left out."""
    graph, rounded = form.graph, quantisation.tensors.keys() - form.graph.constants.keys()
    tensors = rounded & {name for names in rounded_tensors(graph, form.scheme) for name in names}
    layers = [n for n in graph.nodes if n.output in quantisation.layers and graph.activations(n)]
    names = {*tensors, *(name for node in layers for name in (node.inputs[0], node.output))}

    def of_tensor(name: str, traced: Traced) -> float:
        x, gradient = traced[name]
        effect = gradient * (quantisation.tensors[name].fake_quantise(x) - x).nan_to_num(0, 0, 0)
        return float(by_channel(effect, channel_axis(graph, name)).sum(1).square().sum())

    def of_layer(node: Node, traced: Traced) -> Tensor:
        (x, _), (y, gradient) = traced[node.inputs[0]], traced[node.output]
        error, gradient = (
            by_channel(values, graph.channel_axis(node))
            for values in (_rounded_output(graph, node, quantisation, x) - y, gradient)
        )
        return torch.stack([(gradient * error).sum(1), gradient.sum(1), error.mean(1)])

    def digest(traced: Traced) -> tuple[dict[str, float], list[Tensor]]:
        return {x: of_tensor(x, traced) for x in tensors}, [of_layer(n, traced) for n in layers]

    noise = dict.fromkeys(sorted(tensors), 0.0)
    sums: defaultdict[str, list[Tensor]] = defaultdict(list)
    for of_tensors, of_layers in trace(graph, names, probe, "Tracing the error", digest):
        for name, value in of_tensors.items():
            noise[name] += value
        for node, row in zip(layers, of_layers, strict=True):
            sums[node.output].append(row)
    sites = [Site(name, False, value) for name, value in noise.items()]
    for name, rows in sums.items():
        effects, gradients, errors = torch.stack(rows, 1)
        if corrected and len(rows) > 1:  # each image, less the mean of the others
            effects = effects - gradients * (errors.sum(0) - errors) / (len(rows) - 1)
        sites.append(Site(name, True, float(effects.square().sum())))
    return sorted(sites, key=lambda site: -site.noise)


def _rounded_output(graph: Graph, node: Node, quantisation: Quantisation, x: Tensor) -> Tensor:
    """With the nearest weights on the layer's own grid. The stored ones differ from the float ones
    by design too, where they make up for the layers before."""
    layer, (weight, bias) = quantisation.layers[node.output], node.inputs[1:]
    steps = per_output(node, layer.scales, layer.weight.ndim)
    nearest = as_tensor(graph.constants[weight] / steps).round_().mul_(as_tensor(steps))
    if node.inputs[0] in quantisation.dynamic:  # which the layer rounds itself
        x = fake_dynamic(x, quantisation.dynamic[node.inputs[0]])
    return node.run(x, nearest, as_tensor(graph.constants[bias]))
