"""What the float graph's tensors hold, gathered one image at a time."""

import math
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.progress import track
from edgecnn.runtime.board.errors import EdgeCNNError
from edgecnn.runtime.board.spec import Array

Range = tuple[float, float]


def observe_ranges(
    graph: Graph, names: Collection[str], images: Sequence[Array], description: str = "Calibrating"
) -> dict[str, Range]:
    """The least and greatest value of each named tensor, whether activation or constant."""
    ranges = dict.fromkeys(names, (math.inf, -math.inf))

    def observe(name: str, value: Tensor) -> Tensor:
        if name in ranges:
            low, high = (float(bound) for bound in torch.aminmax(value))
            if math.isnan(low) or math.isinf(high):
                raise EdgeCNNError(
                    f"The float model gives NaN or infinity at '{name}'. Check its weights, and "
                    "that --scale, --mean and --std are those that it was trained with."
                )
            if math.isinf(low):  # padding for a max-pool, which any scale can hold
                low = float(value.nan_to_num(neginf=high).min())
            ranges[name] = (min(ranges[name][0], low), max(ranges[name][1], high))
        return value

    executor = Executor(graph, hook=observe)
    for name, constant in executor.constants.items():
        observe(name, constant)
    for image in track(images, description, len(images)):
        executor(image)
    return ranges
