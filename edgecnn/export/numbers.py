"""Deciding how a graph's numbers are stored, and simulating the result."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.effort import Effort
from edgecnn.calibration.gradients import Measure
from edgecnn.calibration.sensitivity import Site
from edgecnn.calibration.simulate import simulator
from edgecnn.export.fields import parts
from edgecnn.export.images import Images, run_all
from edgecnn.export.targets.base import Plan, Writer
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.runtime.board.manifest import LayerError, Manifest
from edgecnn.runtime.board.spec import Array, Tensor

_FOR_MEASURE = 4


def calibrator(
    graph: Graph, manifest: Manifest, images: Images, writer: Writer, effort: Effort
) -> Calibrator:
    scheme = writer.scheme(graph)
    samples = run_all(Executor(graph), images[:_FOR_MEASURE], "Looking at the outputs")
    return Calibrator(graph, scheme, images, effort, _measure(manifest, samples), images.generated)


def _measure(manifest: Manifest, samples: Sequence[Array]) -> Measure:
    """As in verification: each output and field counts alike, and a shift of all logits not."""
    logits = manifest.head.kind == "classifier" and manifest.head.softmax
    weights = list(map(_inverse_norms, manifest.outputs, samples))
    return lambda outputs: [
        (y - y.mean() if logits else y) * weight for y, weight in zip(outputs, weights, strict=True)
    ]


def _inverse_norms(tensor: Tensor, values: Array) -> torch.Tensor:
    result = np.empty_like(values[:1], np.float32)
    for _, part in parts(tensor):
        result[part] = 1 / (np.linalg.norm(values[part].astype(np.float64)) or 1)
    return torch.from_numpy(result[0])


def simulation(graph: Graph, plan: Plan, precision: str) -> Executor:
    if precision != "fp16":
        return simulator(graph, plan.quantisation)
    full = {
        name for node in graph.nodes if node.output in plan.fp32_layers for name in node.outputs
    }

    def round_to_half(name: str, value: torch.Tensor) -> torch.Tensor:
        return value if name in full or name in graph.non_float else value.half().float()

    return Executor(graph, hook=round_to_half)


def layer_errors(graph: Graph, sites: Sequence[Site]) -> tuple[LayerError, ...]:
    """Each of the user's layers with its share of the noise, worst first."""
    producers, total = graph.producers(), sum(site.noise for site in sites) or 1
    shares: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for site in sites:
        layer = producers[site.name].layer if site.name in producers else site.name
        shares[layer or site.name][not site.weights] += site.noise / total
    ranked = sorted(shares.items(), key=lambda item: -sum(item[1]))
    return tuple(LayerError(name, round(w, 5), round(a, 5)) for name, (w, a) in ranked)
