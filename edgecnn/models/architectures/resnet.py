"""ResNet: He et al., "Deep Residual Learning for Image Recognition", 2015.
SE-ResNet: Hu et al., "Squeeze-and-Excitation Networks", 2017.

Departure: a bottleneck strides in its 3×3 convolution, not its first 1×1, as the public weights do.
Layers are named as in torchvision and timm.
"""

from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from edgecnn.models.base import Architecture, Network, global_average
from edgecnn.models.imagenet import centre_crop
from edgecnn.models.weights import HubWeights


def shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    """The identity, or a projection where the shape changes (the paper's option B)."""
    if inputs == outputs and stride == 1:
        return nn.Identity()
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))


class Basic(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn1(self.conv1(x)).relu()
        residual = self.bn2(self.conv2(residual))
        return F.relu(residual + self.downsample(x))


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(channels, channels // reduction, 1)
        self.fc2 = nn.Conv2d(channels // reduction, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        squeezed = F.adaptive_avg_pool2d(x, 1)
        excitation: Tensor = self.fc2(self.fc1(squeezed).relu()).sigmoid()
        return x * excitation


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, excite: bool = False) -> None:
        super().__init__()
        narrow = outputs // 4
        self.conv1 = nn.Conv2d(inputs, narrow, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(narrow)
        self.conv2 = nn.Conv2d(narrow, narrow, 3, stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(narrow)
        self.conv3 = nn.Conv2d(narrow, outputs, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.se = SqueezeExcite(outputs) if excite else nn.Identity()
        self.downsample = shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn1(self.conv1(x)).relu()
        residual = self.bn2(self.conv2(residual)).relu()
        residual = self.se(self.bn3(self.conv3(residual)))
        return F.relu(residual + self.downsample(x))


Block = Callable[[int, int, int], nn.Module]


def stage(block: Block, depth: int, inputs: int, outputs: int, stride: int) -> nn.Sequential:
    rest = (block(outputs, outputs, 1) for _ in range(depth - 1))
    return nn.Sequential(block(inputs, outputs, stride), *rest)


class ResNet(Network):
    """`width` is the first stage's output, which each later stage doubles."""

    def __init__(
        self,
        classes: int,
        block: Block = Basic,
        depths: Sequence[int] = (2, 2, 2, 2),
        width: int = 64,
    ) -> None:
        super().__init__(classes)
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = stage(block, depths[0], 64, width, stride=1)
        self.layer2 = stage(block, depths[1], width, 2 * width, stride=2)
        self.layer3 = stage(block, depths[2], 2 * width, 4 * width, stride=2)
        self.layer4 = stage(block, depths[3], 4 * width, 8 * width, stride=2)
        self.fc = nn.Linear(8 * width, classes)

    def features(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The maps at strides 16 and 32."""
        x = self.maxpool(self.bn1(self.conv1(x)).relu())
        fine = self.layer3(self.layer2(self.layer1(x)))
        return fine, self.layer4(fine)

    def forward(self, x: Tensor) -> Tensor:
        _, maps = self.features(x)
        logits: Tensor = self.fc(global_average(maps))
        return logits


def _entry(
    name: str, tag: str, idea: str, block: Block, depths: Sequence[int], width: int
) -> Architecture:
    return Architecture(
        name,
        idea,
        partial(ResNet, block=block, depths=depths, width=width),
        centre_crop(0.95, "bicubic"),
        any_size=True,
        public=HubWeights(f"timm/{name}.{tag}"),
    )


MODELS = (
    _entry("resnet18", "a1_in1k", "Residual blocks", Basic, (2, 2, 2, 2), 64),
    _entry("resnet34", "a1_in1k", "Residual blocks", Basic, (3, 4, 6, 3), 64),
    _entry("resnet50", "a1_in1k", "Residual bottlenecks", Bottleneck, (3, 4, 6, 3), 256),
    _entry("resnet152", "a1h_in1k", "Residual bottlenecks", Bottleneck, (3, 8, 36, 3), 256),
    _entry(
        "seresnet50",
        "a1_in1k",
        "Squeeze-and-excitation reweights channels",
        partial(Bottleneck, excite=True),
        (3, 4, 6, 3),
        256,
    ),
)
