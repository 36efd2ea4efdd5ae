"""Xception: Chollet, "Deep Learning with Depthwise Separable Convolutions", 2017.

Layers are named as in timm's `legacy_xception`.
"""

from collections import OrderedDict
from itertools import pairwise

from torch import Tensor, nn

from edgecnn.models.base import Architecture, Network, global_average
from edgecnn.models.imagenet import HALF, centre_crop
from edgecnn.models.weights import UrlWeights

# The paper's figure 5: the channels into a module, and after each of its convolutions.
ENTRY = ((64, 128, 128), (128, 256, 256), (256, 728, 728))
MIDDLE = (728, 728, 728, 728)
EXIT = (728, 728, 1024)


def separable(inputs: int, outputs: int) -> nn.Module:
    """A 3×3 filter per channel, then a 1×1 convolution, with no activation between them."""
    depthwise = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False)
    pointwise = nn.Conv2d(inputs, outputs, 1, bias=False)
    return nn.Sequential(OrderedDict(conv1=depthwise, pointwise=pointwise))


class Block(nn.Module):
    """A residual module. One that gains channels also halves the maps."""

    def __init__(self, widths: tuple[int, ...], rectified: bool) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers += [nn.ReLU(), separable(inputs, outputs), nn.BatchNorm2d(outputs)]
        self.rep = nn.Sequential(*layers[1:] if rectified else layers)
        self.skip: nn.Module = nn.Identity()
        self.skipbn: nn.Module = nn.Identity()
        if widths[0] != widths[-1]:
            self.rep.append(nn.MaxPool2d(3, stride=2, padding=1))
            self.skip = nn.Conv2d(widths[0], widths[-1], 1, stride=2, bias=False)
            self.skipbn = nn.BatchNorm2d(widths[-1])

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.rep(x) + self.skipbn(self.skip(x))
        return y


class Xception(Network):
    """`middle` counts the modules of the middle flow."""

    def __init__(self, classes: int, middle: int = 8) -> None:
        super().__init__(classes)
        self.conv1 = nn.Conv2d(3, 32, 3, stride=2, bias=False)
        self.bn1 = nn.BatchNorm2d(32)
        self.conv2 = nn.Conv2d(32, 64, 3, bias=False)
        self.bn2 = nn.BatchNorm2d(64)
        for number, widths in enumerate((*ENTRY, *[MIDDLE] * middle, EXIT), start=1):
            self.add_module(f"block{number}", Block(widths, rectified=number == 1))
        self.conv3 = separable(1024, 1536)
        self.bn3 = nn.BatchNorm2d(1536)
        self.conv4 = separable(1536, 2048)
        self.bn4 = nn.BatchNorm2d(2048)
        self.fc = nn.Linear(2048, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.bn1(self.conv1(x)).relu()
        x = self.bn2(self.conv2(x)).relu()
        for block in self.children():
            if isinstance(block, Block):
                x = block(x)
        x = self.bn3(self.conv3(x)).relu()
        x = self.bn4(self.conv4(x)).relu()
        logits: Tensor = self.fc(global_average(x))
        return logits


_RELEASE = "https://github.com/rwightman/pytorch-image-models/releases/download/v0.1-cadene"

MODELS = (
    Architecture(
        "xception",
        "Depthwise separable convolutions throughout",
        Xception,
        centre_crop(0.8975, "bicubic", size=299, mean=HALF, std=HALF),
        any_size=True,
        public=UrlWeights("timm", f"{_RELEASE}/xception-43020ad28.pth", "43020ad28"),
    ),
)
