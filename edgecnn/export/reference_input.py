"""Generated inputs for a bundle to keep, by which a board can tell that it computes wrongly.

Lost scores show only where some are confident, so the inputs are nudged until the model finds
something in them. Of the user's own samples, only an array's mean and deviation go into them.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from edgecnn.board.manifest import Manifest
from edgecnn.calibration.data_free import optimised_input
from edgecnn.calibration.images import Images, generated_feed
from edgecnn.core.arrays import Array, Feed, arrays_of, feed_of
from edgecnn.core.progress import track
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.runtime.heads import head_of
from edgecnn.verification.sqnr import View, every_view, is_small

_CANDIDATES, _MOST_STEPS = 3, 24
_SURE = 0.7  # far enough above a confident score that rounding leaves it one
_MARKED = 20  # one pixel in so many
_FOR_STATISTICS, _FEWEST_FOR_CHANNELS = 32, 16  # samples


def candidates(graph: Graph, manifest: Manifest, images: Images) -> Images:
    """`images` are those that the export calibrates on."""
    starts = plain(manifest, images)
    first = Executor(graph)(starts[0])
    quiet = [
        (index, view)
        for index, view in every_view(manifest)
        if view.part.scores or (view.part.guessed and is_small(view.of(first[index][None])))
    ]
    contest = _class_maps(graph, manifest)
    if contest:
        graph = graph.ending_at({**graph.outputs, f"{contest[0]}.maps": contest[0]})

    def shortfall(outputs: list[Tensor]) -> Tensor | None:
        peaks = ((view, _peak(view, outputs[index])) for index, view in quiet)
        low = [x.clamp(1e-30).log() if view.part.scores else x for view, x in peaks if x < _SURE]
        if contest and (lead := _lead(outputs[-1], contest[1])) < _SURE:
            low.append(lead)
        return torch.stack(low).sum() if low else None

    if (quiet or contest) and manifest.weights.trained:
        shown = track(starts, "Generating the reference input", len(starts))
        starts = [optimised_input(graph, feed, shortfall, _MOST_STEPS) for feed in shown]
    return Images(range(len(starts)), starts.__getitem__, generated=True)


def _class_maps(graph: Graph, manifest: Manifest) -> tuple[str, int] | None:
    """Where a segmenter's classes compete for each pixel, with their axis. An answer that is all
    background would show little."""
    tensor, producers = manifest.outputs[0], graph.producers()
    if not head_of(manifest.head).per_pixel:
        return None
    name, axis = graph.outputs[tensor.name], tensor.channel_axis
    while name in graph.exact and name in producers:
        node = producers[name]
        name, axis = node.inputs[0], node.attrs.get("axis", 0)
    if name in producers and producers[name].op == "Softmax":
        name = producers[name].inputs[0]
    return (name, axis) if graph.shapes[name][axis] > 1 else None


def _lead(maps: Tensor, axis: int) -> Tensor:
    """Of any other class over class 0, in the pixels where that is greatest."""
    classes = maps.movedim(axis, 0).flatten(1)
    leads = classes[1:].amax(0) - classes[0]
    return leads.topk(len(leads) // _MARKED + 1).values.mean()


def plain(manifest: Manifest, images: Images) -> list[Feed]:
    """Pictures, or else noise of the samples' size."""
    if manifest.preprocessing or images.generated:
        inputs, spec = manifest.inputs, manifest.preprocessing
        return [generated_feed(seed, inputs, spec) for seed in range(_CANDIDATES)]
    by_input = list(zip(*map(arrays_of, images[:_FOR_STATISTICS]), strict=True))
    random = np.random.default_rng(0)
    return [feed_of(_noise_like(x, random) for x in by_input) for _ in range(_CANDIDATES)]


def _noise_like(samples: Sequence[Array], random: np.random.Generator) -> Array:
    """Channels may have units of their own. Among a few samples, their means would tell of one."""
    values, like = np.stack(samples), samples[0]
    if like.dtype.kind != "f":
        whole = random.integers(int(values.min()), int(values.max()) + 1, like.shape)
        return np.asarray(whole, like.dtype)
    apart = like.ndim > 1 and len(samples) >= _FEWEST_FOR_CHANNELS
    axes = tuple(axis for axis in range(values.ndim) if not (apart and axis == 2))
    mean, deviation = values.mean(axes, keepdims=True)[0], values.std(axes, keepdims=True)[0]
    noise = random.normal(mean, deviation, like.shape).clip(values.min(), values.max())
    return np.asarray(noise, like.dtype)


def _peak(view: View, output: Tensor) -> Tensor:
    if view.axis is not None:
        output = output.index_select(view.axis, torch.tensor(view.indices))
    return output.max()
