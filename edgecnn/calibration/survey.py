"""What a form's tensors hold, by channel."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgecnn.calibration.channels import Channels, find_channels
from edgecnn.calibration.saturation import Bounds, saturations
from edgecnn.calibration.scheme import Form
from edgecnn.calibration.statistics import Extent, observe
from edgecnn.core.arrays import Feed


@dataclass(frozen=True)
class Survey:
    """A form's tensors by channel. `useful` is the part of `extents` within the `saturations`."""

    form: Form
    channels: Channels
    extents: dict[str, Extent]
    saturations: dict[str, Bounds]
    useful: dict[str, Extent]


def surveyed(form: Form, images: Sequence[Feed], most: int) -> Survey:
    """Up to `most` of the images, the first, will serve to choose the ranges."""
    (graph, scheme), channels = form, find_channels(form.graph)
    names = (*scheme.tensors, *channels.ceilings, *scheme.layers)
    shapes = {name: channels.ids[name].shape for name in names}
    # Channels are sized on other images than the ranges are, which so meet new peaks too.
    split = min(most, len(images) // 2)
    extents = observe(graph, shapes, images[split:], "Calibrating")
    others = observe(graph, shapes, images[:split], "Calibrating")
    extents |= {name: extents[name].covering(other) for name, other in others.items()}
    flat = saturations(graph, extents)
    useful = extents | {name: extents[name].within(*flat[name]) for name in flat}
    return Survey(form, channels, extents, flat, useful)
