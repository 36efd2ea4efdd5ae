"""Saying at once if an export cannot fit in memory, or would take very long."""

import logging
import math

from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.core.memory import available_memory
from edgecnn.export.options import Job
from edgecnn.graph.core import Graph

log = logging.getLogger(__name__)

# Measured on ResNet-18, and rounded down. Running a model holds a few of its largest tensor.
# Calibrating holds every tensor with its gradient, and a search those of two images.
_OF_LARGEST, _OF_ALL_IF_FAST, _OF_ALL = 4, 2.5, 4
_OF_OUTPUTS = 3 * 8  # the source's, the simulated and the file's, for the fewest images
_MANY_MACS = 1e11


def check_memory(graph: Graph, job: Job) -> None:
    def size(name: str) -> int:
        return 4 * math.prod(graph.shapes[name])

    sizes = [*map(size, graph.inputs), *(size(y) for node in graph.nodes for y in node.outputs)]
    needed: float = _OF_LARGEST * max(sizes)
    if job.precision.integer:
        fast = job.options.effort == "fast"
        needed = max(needed, sum(sizes) * (_OF_ALL_IF_FAST if fast else _OF_ALL))
    needed += _OF_OUTPUTS * sum(map(size, graph.outputs.values()))
    if needed > (free := available_memory()):
        floats = f", a float {option('precision')}" if job.precision.integer else ""
        raise EdgeCNNError(
            f"At this input size the export needs at least {needed / 1e9:.1f} GB more memory, and "
            f"{max(free, 0) / 1e9:.1f} GB are free. Use a smaller {option('input_shape')}{floats}, "
            "or a machine with more memory."
        )
    if (macs := sum(map(graph.macs, graph.layers()))) > _MANY_MACS:
        log.warning(
            "One run of this model takes %.0f billion multiplications, so the export will be "
            "slow. A smaller %s would shorten it.",
            *(macs / 1e9, option("input_shape")),
        )
