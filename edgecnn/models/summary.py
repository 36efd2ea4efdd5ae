"""The size and cost of each built-in model."""

from dataclasses import dataclass

import torch
from torch.utils.flop_counter import FlopCounterMode

from edgecnn.core.arrays import Shape
from edgecnn.models.base import Architecture
from edgecnn.models.builtin import skeleton


@dataclass(frozen=True)
class Summary:
    """`macs` are those of convolutions and matrix products, for one image.

    `weights` says where the default ones come from.
    """

    name: str
    idea: str
    parameters: int
    macs: int
    input_shape: Shape
    weights: str


def summarise(model: Architecture) -> Summary:
    module, shape = skeleton(model).to("meta"), model.preprocessing.shape
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        module(torch.empty(shape, device="meta"))
    parameters = sum(parameter.numel() for parameter in module.parameters())
    macs = counter.get_total_flops() // 2
    return Summary(model.name, model.idea, parameters, macs, shape, _weights(model))


def _weights(model: Architecture) -> str:
    if model.public:
        return model.public.source
    if model.backbone:
        return f"train it, on a {model.backbone.source} backbone"
    return "train it, or a darknet file" if model.darknet else "train it"
