"""CapsNet: Sabour et al., "Dynamic Routing Between Capsules", 2017.

The decoder, which only training needs, is part of the loss. `capsnet-56` takes 56×56 images through
one more convolution.
"""

from functools import partial

import torch
from torch import Tensor, nn

from edgecnn.board.spec import HeadSpec, Preprocessing
from edgecnn.models.base import Architecture, Network
from edgecnn.models.layers import per_position, squared_length

PRIMARY_VALUES = 8
CLASS_VALUES = 16
ROUNDS = 3


def squash(s: Tensor) -> Tensor:
    """Keeps the direction, and takes the length n to n² / (1 + n²)."""
    squared = squared_length(s, keepdim=True)
    return s * ((squared + 1e-12).sqrt() / (1 + squared))


def squashed_length(s: Tensor) -> Tensor:
    squared = squared_length(s)
    return squared / (1 + squared)


class Routing(nn.Module):
    """From `[B, inputs, 8]` capsules to `[B, outputs, 16]`, before their last squash."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, PRIMARY_VALUES, outputs * CLASS_VALUES))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=1.7 / len(self.weight) ** 0.5)

    def forward(self, capsules: Tensor) -> Tensor:
        votes = torch.unflatten(per_position(capsules, self.weight), 2, (-1, CLASS_VALUES))
        votes = votes.transpose(1, 2).contiguous()  # [B, outputs, inputs, 16]
        s = votes.sum(2, keepdim=True) / votes.shape[1]  # The first round's couplings are equal.
        outputs = None
        for _ in range(ROUNDS - 1):
            # A logit sums a vote's agreements with each output so far, so one product gives it.
            outputs = squash(s) if outputs is None else outputs + squash(s)
            logits = votes @ outputs.transpose(2, 3)
            s = logits.softmax(1).transpose(2, 3) @ votes
        return s.squeeze(2)


class CapsNet(Network):
    """`shrink` divides the convolutions' widths."""

    def __init__(self, classes: int, halve: bool = False, shrink: int = 1) -> None:
        super().__init__(classes)
        width = 256 // shrink
        self.features = nn.Sequential(nn.Conv2d(1, width, 9), nn.ReLU(inplace=True))
        if halve:
            self.features.extend([nn.Conv2d(width, width, 9, stride=2), nn.ReLU(inplace=True)])
        self.primary = nn.Conv2d(width, width, 9, stride=2)
        self.routing = Routing(6 * 6 * width // PRIMARY_VALUES, classes)

    def poses(self, x: Tensor) -> Tensor:
        """The class capsules before their squash, `[B, classes, 16]`."""
        maps = self.primary(self.features(x)).permute(0, 2, 3, 1)
        poses: Tensor = self.routing(squash(maps.reshape(maps.shape[0], -1, PRIMARY_VALUES)))
        return poses

    def forward(self, x: Tensor) -> Tensor:
        return squashed_length(self.poses(x))

    def describe(self, preprocessing: Preprocessing) -> HeadSpec:
        return HeadSpec("classifier", self.classes)


MODELS = (
    Architecture(
        "capsnet",
        "Vector neurons and routing by agreement",
        CapsNet,
        Preprocessing(28, 28, channels=1, mean=(0.0,), std=(1.0,)),
        classes=10,
    ),
    Architecture(
        "capsnet-56",
        "CapsNet with a second convolution, for 56×56",
        partial(CapsNet, halve=True),
        Preprocessing(56, 56, channels=1, mean=(0.0,), std=(1.0,)),
        classes=10,
    ),
)
