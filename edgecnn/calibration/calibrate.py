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
from edgecnn.calibration.sensitivity import Site, noise_sites
from edgecnn.calibration.statistics import observe
from edgecnn.calibration.unseen import excited, widened
from edgecnn.calibration.weights import Bounds, round_to_nearest
from edgecnn.graph.core import Graph
from edgecnn.runtime.board.spec import Array


class Calibrator:
    """Chooses the activations' scales when it is made. That changes the graph's weights, if it
    equalises them, but not its function."""

    def __init__(
        self,
        graph: Graph,
        scheme: Scheme,
        images: Sequence[Array],
        effort: Effort,
        measure: Measure,
        generated: bool = False,
    ) -> None:
        self.graph, self.scheme = graph, scheme
        self._images, self._effort, self._measure = images, effort, measure
        if generated and effort.ranges:
            self._images = excited(graph, images, measure)
        self._scales = self._choose_scales()
        if generated and effort.ranges:
            self._scales = widened(graph, scheme, self._scales)

    def quantise(self, part: Scheme | None = None) -> Quantisation:
        """Round the weights, for the whole scheme or for a part of it."""
        graph, scheme, effort = self.graph, part or self.scheme, self._effort
        tensors = {name: self._scales[name] for group in scheme.groups for name in group}
        if effort.weights:
            sample = self._images[: effort.weights]
            return Quantisation(tensors, corrected_layers(graph, scheme, tensors, sample, effort))
        layers = {
            node.output: round_to_nearest(graph, node, Bounds.of(node, scheme, tensors))
            for node in graph.nodes
            if node.output in scheme.layers
        }
        return Quantisation(tensors, layers)

    def sites(self, quantisation: Quantisation) -> list[Site]:
        sample, corrected = self._images[-self._effort.diagnose :], bool(self._effort.weights)
        return noise_sites(self.graph, self.scheme, quantisation, sample, self._measure, corrected)

    def _choose_scales(self) -> dict[str, Affine]:
        graph, scheme, images, effort = self.graph, self.scheme, self._images, self._effort
        names = [name for group in scheme.groups for name in group]
        if not effort.equalise:
            extents = observe(graph, dict.fromkeys(names, ()), images, "Calibrating")
            return covering_scales(scheme, extents)
        channels = find_channels(graph)
        shapes = {
            name: channels.ids[name].shape for name in (*names, *channels.ceilings, *scheme.layers)
        }
        extents = observe(graph, shapes, images, "Calibrating")
        sample = images[: effort.equalise]
        factors = choose_factors(graph, scheme, channels, extents, sample, self._measure)
        rescale(graph, channels, factors)
        extents = {n: e.divided(torch.tensor(factors[channels.ids[n]])) for n, e in extents.items()}
        constants = dict.fromkeys(graph.constants.keys() & names, ())
        extents |= observe(graph, constants, [], "Calibrating")
        return best_scales(graph, scheme, extents, images[: effort.ranges], self._measure)
