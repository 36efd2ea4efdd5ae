"""GoogLeNet: Szegedy et al., "Going Deeper with Convolutions", 2015.

Departures, as in the public weights: batch norm in place of local response normalisation, and a 3×3
kernel in the paper's 5×5 branch. The auxiliary heads are left out. Layers are named as in
torchvision, whose `transform_input` amounts to a mean and std of 0.5.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgecnn.models.base import Architecture, Network, State, global_average
from edgecnn.models.imagenet import HALF, centre_crop
from edgecnn.models.weights import torchvision_weights


def unit(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, bn=nn.BatchNorm2d(outputs, 1e-3), relu=nn.ReLU()))


class Inception(nn.Module):
    """`widths` is a row of the paper's table 1: 1×1, reduce, 3×3, reduce, "5×5", pool."""

    def __init__(self, inputs: int, *widths: int) -> None:
        super().__init__()
        one, reduce3, three, reduce5, five, projection = widths
        self.branch1 = unit(inputs, one, 1)
        self.branch2 = nn.Sequential(unit(inputs, reduce3, 1), unit(reduce3, three, 3))
        self.branch3 = nn.Sequential(unit(inputs, reduce5, 1), unit(reduce5, five, 3))
        self.branch4 = nn.Sequential(nn.MaxPool2d(3, 1, padding=1), unit(inputs, projection, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.children()], 1)


class GoogLeNet(Network):
    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.conv1 = unit(3, 64, 7, stride=2)
        self.conv2 = unit(64, 64, 1)
        self.conv3 = unit(64, 192, 3)
        self.inception3a = Inception(192, 64, 96, 128, 16, 32, 32)
        self.inception3b = Inception(256, 128, 128, 192, 32, 96, 64)
        self.inception4a = Inception(480, 192, 96, 208, 16, 48, 64)
        self.inception4b = Inception(512, 160, 112, 224, 24, 64, 64)
        self.inception4c = Inception(512, 128, 128, 256, 24, 64, 64)
        self.inception4d = Inception(512, 112, 144, 288, 32, 64, 64)
        self.inception4e = Inception(528, 256, 160, 320, 32, 128, 128)
        self.inception5a = Inception(832, 256, 160, 320, 32, 128, 128)
        self.inception5b = Inception(832, 384, 192, 384, 48, 128, 128)
        self.dropout = nn.Dropout(0.4)
        self.fc = nn.Linear(1024, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = _halve(self.conv1(x), 3)
        x = _halve(self.conv3(self.conv2(x)), 3)
        x = _halve(self.inception3b(self.inception3a(x)), 3)
        x = self.inception4c(self.inception4b(self.inception4a(x)))
        x = _halve(self.inception4e(self.inception4d(x)), 2)
        x = self.inception5b(self.inception5a(x))
        logits: Tensor = self.fc(self.dropout(global_average(x)))
        return logits


def _halve(x: Tensor, window: int) -> Tensor:
    return F.max_pool2d(x, window, stride=2, ceil_mode=True)


def without_auxiliary_heads(state: State) -> State:
    heads = ("aux1.", "aux2.", "AuxLogits.")  # The last is Inception v3's.
    return {key: value for key, value in state.items() if not key.startswith(heads)}


MODELS = (
    Architecture(
        "googlenet",
        "Inception blocks filter at several sizes at once",
        GoogLeNet,
        centre_crop(0.875, "bilinear", mean=HALF, std=HALF),
        any_size=True,
        public=torchvision_weights("googlenet-1378be20.pth"),
        adapt=without_auxiliary_heads,
    ),
)
