"""What the float graph's tensors hold, gathered one image at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from edgecnn.calibration.gradients import reduce_to
from edgecnn.core.arrays import Feed, Shape
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.core.progress import track
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor


@dataclass(frozen=True)
class Extent:
    """A tensor's least and greatest values, for each channel or for the whole.

    `typical` holds how far the images go below zero, and then how far above. Each is the geometric
    mean of the furthest, which new images hardly repeat, and the root mean square, which hides a
    channel that seldom fires.
    """

    low: Tensor
    high: Tensor
    typical: Tensor

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.low.min()), float(self.high.max())

    @property
    def peak(self) -> Tensor:
        return torch.maximum(-self.low, self.high)

    def divided(self, factors: Tensor) -> "Extent":
        return Extent(self.low / factors, self.high / factors, self.typical / factors)

    def covering(self, other: "Extent") -> "Extent":
        return Extent(self.low.minimum(other.low), self.high.maximum(other.high), self.typical)

    def within(self, low: float, high: float) -> "Extent":
        sides = torch.stack([self.typical[0].clamp(max=-low), self.typical[1].clamp(max=high)])
        return Extent(self.low.clamp(low, high), self.high.clamp(low, high), sides)


def observe(
    graph: Graph, shapes: Mapping[str, Shape], images: Sequence[Feed], description: str
) -> dict[str, Extent]:
    """The extent of each named activation or constant, reduced to the shape given for it."""
    seen: dict[str, tuple[Tensor, Tensor, Tensor, int]] = {}

    def note(name: str, value: Tensor) -> Tensor:
        if name in shapes:
            low, high = (reduce_to(value, shapes[name], f) for f in (torch.amin, torch.amax))
            if not (high - low).isfinite().all():
                low, high = _finite(name, value, shapes[name])
            power = _sides(low, high).square()
            least, most, total, count = seen.get(name, (low, high, 0, 0))
            seen[name] = (least.minimum(low), most.maximum(high), total + power, count + 1)
        return value

    executor = Executor(graph, hook=note)
    for name, constant in executor.constants.items():
        note(name, constant)
    for image in track(images, description, len(images)):
        executor(image)
    return {
        name: Extent(low, high, ((total / count).sqrt() * _sides(low, high)).sqrt().float())
        for name, (low, high, total, count) in seen.items()
    }


def _sides(low: Tensor, high: Tensor) -> Tensor:
    return torch.stack([-low, high]).clamp(min=0).double()


def _finite(name: str, value: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """Minus infinity is the padding for a max-pool, which any scale can hold."""
    if value.isnan().any() or value.isposinf().any():
        raise EdgeCNNError(
            f"The float model gives NaN or infinity at '{name}'. Check its weights, and that "
            f"{option('scale')}, {option('mean')} and {option('std')} are those that it was "
            "trained with."
        )
    value = value.nan_to_num(neginf=0)
    return reduce_to(value, shape, torch.amin), reduce_to(value, shape, torch.amax)
