"""How strongly each value in the graph bears on the outputs.

One backward pass from a random direction of the outputs gives, for any small error anywhere, a
sample of the error that it causes in them. Its square, averaged over images, is the noise power.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgecnn.core.arrays import Feed
from edgecnn.core.progress import track
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor

# Brings the outputs to the units in which their errors count alike. It must be linear.
Measure = Callable[[list[Tensor]], list[Tensor]]
Traced = dict[str, tuple[Tensor, Tensor]]


class Probe(NamedTuple):
    """Images, and the measure of the errors in their outputs."""

    images: Sequence[Feed]
    measure: Measure

    def first(self, count: int) -> "Probe":
        return Probe(self.images[:count], self.measure)


def trace(graph: Graph, names: Collection[str], probe: Probe, description: str) -> Iterator[Traced]:
    """For each image, the value and the gradient of each named activation."""
    values: dict[str, Tensor] = {}

    def keep(name: str, value: Tensor) -> Tensor:
        if name in names:
            # A view of its own, or a Quantize would share its gradient with its input's readers.
            value = value.view_as(value) if value.requires_grad else value.detach().requires_grad_()
            values[name] = value
        return value

    executor, random = Executor(graph, hook=keep), torch.Generator().manual_seed(0)
    for image in track(probe.images, description, len(probe.images)):
        with torch.enable_grad():
            outputs = [y for y in probe.measure(executor.run(image)) if y.requires_grad]
            signs = [torch.randint(2, y.shape, generator=random) * 2.0 - 1 for y in outputs]
            found = (
                torch.autograd.grad(outputs, list(values.values()), signs, allow_unused=True)
                if outputs
                else [None] * len(values)
            )
        # No gradient crosses a foreign operator, and none is defined at the root of zero.
        yield {
            name: (x.detach(), torch.zeros_like(x) if g is None else g.nan_to_num(0, 0, 0))
            for (name, x), g in zip(values.items(), found, strict=True)
        }


def reduce_to(values: Tensor, shape: Sequence[int], reduction: Callable[..., Tensor]) -> Tensor:
    """Reduce along every axis that `shape` lacks or has only one index of."""
    axes = [a for a, size in enumerate(values.shape) if size > 1 and (not shape or shape[a] == 1)]
    return (reduction(values, axes) if axes else values).reshape(tuple(shape))


def by_channel(values: Tensor, axis: int) -> Tensor:
    """One row per index of `axis`."""
    return values.movedim(axis, 0).reshape(values.shape[axis] if values.ndim else 1, -1)


def channel_axis(graph: Graph, name: str) -> int:
    """Maps have their channels first, and sequences last."""
    return 1 if len(graph.shapes[name]) == 4 else len(graph.shapes[name]) - 1
