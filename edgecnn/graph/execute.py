"""Running a graph in torch, with a hand on every tensor."""

import warnings
from collections.abc import Callable, Collection, Mapping
from copy import copy

import torch
from torch import Tensor

from edgecnn.core.arrays import Array, Feed, arrays_of
from edgecnn.graph.core import Graph, Node

# Sees each activation as it is made, and returns the value to go on with.
Hook = Callable[[str, Tensor], Tensor]


def as_tensor(array: Array) -> Tensor:
    """Shares the array's memory, which may be read-only: nothing here writes to it."""
    if array.flags.writeable:  # as images are, which threads convert: the filters are global
        return torch.from_numpy(array)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


class Executor:
    def __init__(
        self, graph: Graph, constants: Mapping[str, Array] | None = None, hook: Hook | None = None
    ) -> None:
        """`constants` take the place of the graph's own."""
        self.graph = graph
        self.hook: Hook = hook or (lambda name, value: value)
        arrays = {**graph.constants, **(constants or {})}
        self.constants = {name: as_tensor(array) for name, array in arrays.items()}
        self._last_reader = {name: nodes[-1] for name, nodes in graph.readers().items()}
        self._outputs = set(graph.outputs.values())

    def with_hook(self, hook: Hook) -> "Executor":
        other = copy(self)
        other.hook = hook
        return other

    def __call__(self, feed: Feed) -> list[Array]:
        with torch.no_grad():
            return [output.numpy() for output in self.run(feed)]

    def run(self, feed: Feed | Tensor) -> list[Tensor]:
        values = self.start(feed)
        for node in self.graph.nodes:
            self.step(node, values)
        return [values[name] for name in self.graph.outputs.values()]

    def tap(self, names: Collection[str], feed: Feed) -> tuple[list[Tensor], dict[str, Tensor]]:
        """The outputs, and the named activations as they were before the hook."""
        seen, hook = dict[str, Tensor](), self.hook
        tapped = self.with_hook(
            lambda name, x: hook(name, seen.setdefault(name, x) if name in names else x)
        )
        return tapped.run(feed), seen

    def start(self, feed: Feed | Tensor) -> dict[str, Tensor]:
        inputs = [feed] if isinstance(feed, Tensor) else map(as_tensor, arrays_of(feed))
        return {name: self.hook(name, x) for name, x in zip(self.graph.inputs, inputs, strict=True)}

    def step(self, node: Node, values: dict[str, Tensor]) -> None:
        """Add the node's outputs to `values`, and drop what no later node reads."""
        result = node.run(*(values.get(name, self.constants.get(name)) for name in node.inputs))
        results = result if isinstance(result, list) else [result]
        for name, value in zip(node.outputs, results, strict=True):
            values[name] = self.hook(name, value)
        for name in node.inputs:
            if self._last_reader[name] is node and name not in self._outputs:
                values.pop(name, None)
