"""The mean error of a layer's channels, over the places where it matters.

What a ReLU goes on to remove is left out. Ranges are chosen to spend their error on just those
places, and a bias that made up for it there would move it to all the others.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from edgecnn.calibration.gradients import by_channel
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor
from edgecnn.progress import track
from edgecnn.runtime.board.spec import Array

_DOUBT = 32  # a mean of this many values is trusted by half


class Targets:
    """What the float layers give on `images`: a sum for each channel, and a bit for each place."""

    def __init__(self, graph: Graph, layers: Collection[str], images: Sequence[Array]) -> None:
        self._axes = {n.output: graph.channel_axis(n) for n in graph.nodes if n.output in layers}
        self._sums = dict.fromkeys(layers, torch.zeros((), dtype=torch.float64))
        self._bits: defaultdict[str, list[Array]] = defaultdict(list)
        readers, gated, waiting = graph.readers(), defaultdict(list), {}
        for name in layers:
            gated[_rectified(graph, readers, name)].append(name)

        def note(name: str, value: Tensor) -> Tensor:
            if name in gated[None]:
                self._add(name, value, None)
            elif name in layers:
                waiting[name] = value
            for layer in gated.get(name, ()):
                self._add(layer, waiting.pop(layer), value > 0)
            return value

        executor = Executor(graph, hook=note)
        for image in track(images, "Measuring the layers", len(images)):
            executor(image)

    def _add(self, layer: str, output: Tensor, places: Tensor | None) -> None:
        if places is not None:
            self._bits[layer].append(np.packbits(places.numpy()))
            output = output * places
        self._sums[layer] = self._sums[layer] + by_channel(output, self._axes[layer]).sum(1)

    def shortfall(self, layer: str, outputs: Sequence[Tensor]) -> Tensor:
        """What to add to each channel of `outputs`, which has one entry for each image."""
        axis, errors, count = self._axes[layer], self._sums.pop(layer), torch.tensor(_DOUBT)
        for output, bits in zip(outputs, self._bits.pop(layer, [None] * len(outputs)), strict=True):
            places = torch.ones_like(output)
            if bits is not None:
                places.view(-1)[:] = torch.from_numpy(np.unpackbits(bits, count=output.numel()))
            errors = errors - by_channel(output * places, axis).sum(1)
            count = count + by_channel(places, axis).sum(1)
        return (errors / count).float()


def _rectified(graph: Graph, readers: defaultdict[str, list[Node]], name: str) -> str | None:
    """The output of the ReLU that alone reads `name`, directly or after residual sums."""
    while len(readers[name]) == 1 and name not in graph.outputs.values():
        [node] = readers[name]
        if node.foreign or graph.shapes[node.output] != graph.shapes[name]:
            break
        if node.op in ("Relu", "LeakyRelu") or (node.op == "Clip" and node.attrs["min"] == 0):
            return node.output
        if node.op not in ("Add", "Quantize"):
            break
        name = node.output
    return None
