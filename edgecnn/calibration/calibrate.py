"""From a float graph and images to scales and integer weights."""

from collections.abc import Sequence

import torch

from edgecnn.calibration.channels import find_channels, rescale
from edgecnn.calibration.correct import corrected_layers
from edgecnn.calibration.effort import Effort
from edgecnn.calibration.equalise import choose_factors
from edgecnn.calibration.gradients import Measure
from edgecnn.calibration.ranges import best_scales, covering_scales
from edgecnn.calibration.scheme import Affine, Quantisation, Scheme
from edgecnn.calibration.statistics import observe
from edgecnn.calibration.weights import round_to_nearest
from edgecnn.graph.core import Graph
from edgecnn.runtime.board.spec import Array


def choose_scales(
    graph: Graph, scheme: Scheme, images: Sequence[Array], effort: Effort, measure: Measure
) -> dict[str, Affine]:
    """The activations' scales. Equalising changes the graph's weights, but not its function."""
    names = [name for group in scheme.groups for name in group]
    if not effort.equalise:
        return covering_scales(scheme, observe(graph, dict.fromkeys(names, ()), images, "Calibrating"))
    channels = find_channels(graph)
    shapes = {name: channels.ids[name].shape for name in (*names, *channels.ceilings)}
    extents = observe(graph, shapes, images, "Calibrating")
    factors = choose_factors(graph, scheme, channels, extents, images[: effort.equalise], measure)
    rescale(graph, channels, factors)
    extents = {n: e.divided(torch.tensor(factors[channels.ids[n]])) for n, e in extents.items()}
    extents |= observe(graph, dict.fromkeys(graph.constants.keys() & names, ()), [], "Calibrating")
    return best_scales(graph, scheme, extents, images[: effort.ranges], measure)


def round_layers(
    graph: Graph, scheme: Scheme, scales: dict[str, Affine], images: Sequence[Array], effort: Effort
) -> Quantisation:
    """`scales` may hold more tensors than the scheme quantises."""
    tensors = {name: scales[name] for group in scheme.groups for name in group}
    if effort.weights:
        sample = images[: effort.weights]
        return Quantisation(tensors, corrected_layers(graph, scheme, tensors, sample, effort))
    layers = {
        node.output: round_to_nearest(
            graph,
            node,
            scheme.layers[node.output],
            tensors[node.inputs[0]] if scheme.integer_bias else None,
        )
        for node in graph.nodes
        if node.output in scheme.layers
    }
    return Quantisation(tensors, layers)


def calibrate(graph, scheme, images):
    from edgecnn.calibration.effort import EFFORTS
    e = EFFORTS["fast"]
    return round_layers(graph, scheme, choose_scales(graph, scheme, images, e, list), images, e)
