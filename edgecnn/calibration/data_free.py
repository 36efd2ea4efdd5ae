"""Data-free calibration: making up for generated images, in which a model finds nothing."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.board.spec import is_picture
from edgecnn.calibration.scheme import Affine, Scheme
from edgecnn.calibration.sensitivity import Measure
from edgecnn.core.arrays import Feed, arrays_of, feed_of
from edgecnn.core.progress import track
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor, as_tensor

Aim = Callable[[list[Tensor]], Tensor | None]  # from a graph's outputs

_STEPS, _STEP = 4, 0.017  # of the input's range
_COARSENESS = 4  # a change of single pixels would fool the model and not resemble anything
_HEADROOM = 1.7


def synthesised(graph: Graph, images: Sequence[Feed], measure: Measure) -> list[Feed]:
    """Every other image is nudged to raise one of its stronger outputs, as a real object would."""
    random = torch.Generator().manual_seed(0)

    def excite(image: Feed) -> Feed:
        chosen = None

        def strong_output(outputs: list[Tensor]) -> Tensor:
            nonlocal chosen
            values = torch.cat([y.ravel() for y in measure(outputs)])
            if chosen is None:
                rank = torch.randint(len(values) // 20 + 2, (), generator=random) % len(values)
                chosen = values.argsort(descending=True)[rank]
            return values[chosen]

        return optimised_input(graph, image, strong_output, _STEPS)

    return [
        image
        if index % 2 or isinstance(image, tuple) or not is_picture(image.shape)
        else excite(image)
        for index, image in enumerate(track(images, "Generating images", len(images)))
    ]


def optimised_input(graph: Graph, feed: Feed, aim: Aim, steps: int) -> Feed:
    """The first input climbs the gradient of `aim`, within its own range, until that is None."""
    first, *others = arrays_of(feed)
    if first.dtype.kind != "f":
        return feed
    start, coarse = as_tensor(first), is_picture(first.shape)
    low, high, size = float(start.min()), float(start.max()), start.shape[2:]
    shape = (*start.shape[:2], *(-(-n // _COARSENESS) for n in size)) if coarse else start.shape
    change = torch.zeros(shape)

    def changed() -> Tensor:
        spread = F.interpolate(change, size, mode="bilinear") if coarse else change
        return (start + spread).clamp(low, high)

    executor = Executor(graph, hook=lambda name, x: changed() if name == graph.inputs[0] else x)
    with torch.enable_grad():
        for _ in range(steps):
            change.requires_grad_()
            value = aim(executor.run(feed))
            if value is None or not value.requires_grad:  # no gradient crosses a foreign operator
                break
            [slope] = torch.autograd.grad(value, change)
            step = (slope / slope.square().mean().sqrt()).nan_to_num(0, 0, 0)
            change = change.detach() + step * _STEP * (high - low)
    return feed_of([changed().detach().numpy(), *others])


def with_headroom(graph: Graph, scheme: Scheme, scales: dict[str, Affine]) -> dict[str, Affine]:
    """With room for the larger values of real images, wherever a tensor can take them."""
    producers, known = graph.producers(), {*graph.inputs, *graph.constants, *scheme.fixed}
    result = dict(scales)
    for group in scheme.groups:
        sources = [n for n in group if n in producers and producers[n].op == "Quantize"]
        names, affine = {*group, *(producers[n].inputs[0] for n in sources)}, scales[group[0]]
        if known.isdisjoint(names):
            clips = [producers[n].attrs["max"] for n in names if producers[n].op == "Clip"]
            ceiling = max(clips, default=float("inf")) / max(127 - affine.zero_point, 1)
            scale = max(affine.scale, min(affine.scale * _HEADROOM, ceiling))
            result |= dict.fromkeys(group, Affine(float(torch.tensor(scale)), affine.zero_point))
    return result
