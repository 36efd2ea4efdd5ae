"""Calibrating a graph for a writer, by the measure that verification will apply."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from edgecnn.backends.base import Writer
from edgecnn.board.manifest import LayerError, Manifest
from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.effort import Effort
from edgecnn.calibration.gradients import Measure
from edgecnn.calibration.images import Images, run_all
from edgecnn.calibration.sensitivity import Site
from edgecnn.calibration.trial import Form
from edgecnn.core.arrays import Array
from edgecnn.export.describe import RAW
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.verification.measure import judged_scales

_FOR_MEASURE, _TO_ADAPT = 16, 64


def calibrator(
    graph: Graph, manifest: Manifest, images: Images, writer: Writer, effort: Effort
) -> Calibrator:
    writer.adapt(graph, images[:_TO_ADAPT], images.generated)
    opened, form = graph.copy(), None
    if effort.equalise:
        writer.open_gates(opened)
        if len(opened.nodes) > len(graph.nodes):
            form = Form(opened, writer.scheme(opened))
    scheme = writer.scheme(graph)
    samples = run_all(Executor(graph), images[:_FOR_MEASURE], "Looking at the outputs")
    measure = _measure(manifest, samples)
    return Calibrator(graph, scheme, images, effort, measure, images.generated, form)


def _measure(manifest: Manifest, samples: Sequence[Array]) -> Measure:
    """Each part of each output counts alike, and a shift of all logits not at all."""
    logits = manifest.head.kind == "classifier" and manifest.head.softmax
    weights = [
        torch.tensor(1 / judged_scales(tensor, values, RAW if index else manifest.head))
        for index, (tensor, values) in enumerate(zip(manifest.outputs, samples, strict=True))
    ]
    return lambda outputs: [
        (y - y.mean() if logits and not index else y) * weights[index]
        for index, y in enumerate(outputs)
    ]


def layer_errors(graph: Graph, sites: Sequence[Site]) -> tuple[LayerError, ...]:
    """Each of the user's layers with its share of the noise, worst first."""
    producers, total = graph.producers(), sum(site.noise for site in sites) or 1
    shares: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for site in sites:
        layer = producers[site.name].layer if site.name in producers else site.name
        shares[layer or site.name][not site.weights] += site.noise / total
    ranked = sorted(shares.items(), key=lambda item: -sum(item[1]))
    return tuple(LayerError(name, round(w, 5), round(a, 5)) for name, (w, a) in ranked)
