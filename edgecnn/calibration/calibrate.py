"""From a float graph and images to scales and integer weights."""

from collections.abc import Sequence

from edgecnn.calibration.scheme import Affine, Quantisation, Scheme
from edgecnn.calibration.statistics import observe_ranges
from edgecnn.calibration.weights import round_to_nearest
from edgecnn.graph.core import Graph
from edgecnn.runtime.board.spec import Array


def calibrate(graph: Graph, scheme: Scheme, images: Sequence[Array]) -> Quantisation:
    """`images` are read one at a time, so memory does not grow with their number."""
    ranges = observe_ranges(graph, [name for group in scheme.groups for name in group], images)
    tensors: dict[str, Affine] = {}
    for group in scheme.groups:
        lows, highs = zip(*(ranges[name] for name in group), strict=True)
        fixed = next((scheme.fixed[name] for name in group if name in scheme.fixed), None)
        tensors |= dict.fromkeys(
            group, fixed or Affine.covering(min(lows), max(highs), scheme.grid)
        )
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
