"""Where the error of an int8 model arises: the noise that each rounding causes in the outputs."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from edgecnn.calibration.gradients import Probe, by_channel, channel_axis, trace
from edgecnn.calibration.scheme import Form, Quantisation, rounded_tensors
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import as_tensor
from edgecnn.graph.scaling import per_output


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
    noise = dict.fromkeys(sorted(tensors), 0.0)
    sums: defaultdict[str, list[Tensor]] = defaultdict(list)
    for traced in trace(graph, names, probe, "Tracing the error"):
        for name in tensors:
            x, gradient = traced[name]
            effect = gradient * (quantisation.tensors[name].round(x) - x).nan_to_num(0, 0, 0)
            effect = by_channel(effect, channel_axis(graph, name))
            noise[name] += float(effect.sum(1).square().sum())
        for node in layers:
            (x, _), (y, gradient) = traced[node.inputs[0]], traced[node.output]
            error, gradient = (
                by_channel(values, graph.channel_axis(node))
                for values in (_rounded_output(graph, node, quantisation, x) - y, gradient)
            )
            sums[node.output].append(
                torch.stack([(gradient * error).sum(1), gradient.sum(1), error.mean(1)])
            )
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
    return node.run(x, nearest, as_tensor(graph.constants[bias]))
