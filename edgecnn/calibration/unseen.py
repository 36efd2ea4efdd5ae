"""Making up for generated images, in which a trained model finds nothing to respond to."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from edgecnn.board.spec import is_picture
from edgecnn.calibration.gradients import Measure
from edgecnn.calibration.scheme import Affine, Scheme
from edgecnn.core.arrays import Feed
from edgecnn.core.progress import track
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor, as_tensor

_STEPS, _STEP = 4, 0.017  # of the input's range
_COARSENESS = 4  # a change of single pixels would fool the model and not resemble anything
_HEADROOM = 1.7


def excited(graph: Graph, images: Sequence[Feed], measure: Measure) -> list[Feed]:
    """Every other image is nudged to raise one of its stronger outputs, as a real object would."""
    executor, random = Executor(graph), torch.Generator().manual_seed(0)

    def excite(image: Tensor) -> Tensor:
        low, high, size = float(image.min()), float(image.max()), image.shape[2:]
        change = torch.zeros(*image.shape[:2], *(-(-n // _COARSENESS) for n in size))
        chosen = None

        def changed() -> Tensor:
            return (image + F.interpolate(change, size, mode="bilinear")).clamp(low, high)

        for _ in range(_STEPS):
            change.requires_grad_()
            outputs = torch.cat([y.ravel() for y in measure(executor.run(changed()))])
            if not outputs.requires_grad:  # no gradient crosses a foreign operator
                return image
            if chosen is None:
                rank = torch.randint(len(outputs) // 20 + 2, (), generator=random) % len(outputs)
                chosen = outputs.argsort(descending=True)[rank]
            [slope] = torch.autograd.grad(outputs[chosen], change)
            step = (slope / slope.square().mean().sqrt()).nan_to_num(0, 0, 0)
            change = change.detach() + step * _STEP * (high - low)
        return changed()

    with torch.enable_grad():
        return [
            image
            if index % 2 or isinstance(image, tuple) or not is_picture(image.shape)
            else excite(as_tensor(image)).numpy()
            for index, image in enumerate(track(images, "Generating images", len(images)))
        ]


def widened(graph: Graph, scheme: Scheme, scales: dict[str, Affine]) -> dict[str, Affine]:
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
