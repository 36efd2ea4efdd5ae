"""YOLOv1: Redmon et al., "You Only Look Once: Unified, Real-Time Object Detection", 2016.

`yolov1` is the paper's figure 3. The weights that the authors published are for two later networks
with batch norm, `yolov1-darknet` and `yolov1-tiny`, whose output is in three blocks.
`yolov1-resnet18` keeps the paper's output and loss. It puts a convolutional head on a pretrained
backbone, and has a cell for every 16 pixels instead of 64, so that it finds small objects.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgecnn.board.spec import HeadSpec, Preprocessing
from edgecnn.models import imagenet
from edgecnn.models.architectures.resnet import ResNet
from edgecnn.models.base import Architecture, Network
from edgecnn.models.layers import per_position
from edgecnn.models.weights import HubWeights

LEAK = 0.1


@dataclass(frozen=True)
class Conv:
    filters: int
    size: int
    stride: int = 1
    normalised: bool = True


POOL = None
Plan = Sequence[Conv | None]

FULL: Plan = (
    *(Conv(64, 7, stride=2), POOL, Conv(192, 3), POOL),
    *(Conv(128, 1), Conv(256, 3), Conv(256, 1), Conv(512, 3), POOL),
    *(Conv(256, 1), Conv(512, 3)) * 4,
    *(Conv(512, 1), Conv(1024, 3), POOL),
    *(Conv(512, 1), Conv(1024, 3)) * 2,
    *(Conv(1024, 3), Conv(1024, 3, stride=2), Conv(1024, 3), Conv(1024, 3)),
)
TINY: Plan = (
    *(step for filters in (16, 32, 64, 128, 256, 512) for step in (Conv(filters, 3), POOL)),
    *(Conv(1024, 3), Conv(256, 3)),
)


def convolutions(plan: Plan, shrink: int, batch_norm: bool) -> tuple[nn.Sequential, int]:
    """The layers, and how many channels they end with."""
    layers, inputs = nn.Sequential(), 3
    for step in plan:
        if step is None:
            layers.append(nn.MaxPool2d(2))
            continue
        outputs, normalised = step.filters // shrink, batch_norm and step.normalised
        layers.append(
            nn.Conv2d(inputs, outputs, step.size, step.stride, step.size // 2, bias=not normalised)
        )
        if normalised:
            layers.append(nn.BatchNorm2d(outputs))
        layers.append(nn.LeakyReLU(LEAK, inplace=True))
        inputs = outputs
    return layers, inputs


class YOLOv1(Network):
    """`shrink` divides every layer's width."""

    def __init__(self, classes: int, shrink: int = 1) -> None:
        super().__init__(classes)
        self.features, channels = convolutions(FULL, shrink, batch_norm=False)
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channels * 7 * 7, 4096 // shrink),
            nn.LeakyReLU(LEAK),
            nn.Dropout(0.5),
            nn.Linear(4096 // shrink, 7 * 7 * (2 * 5 + classes)),
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.unflatten(self.head(self.features(x)), 1, (7, 7, -1))

    def describe(self, preprocessing: Preprocessing) -> HeadSpec:
        return HeadSpec("yolov1", self.classes, grid=(7, 7), boxes=2)


class LocallyConnected(nn.Module):
    """A 3×3 convolution with weights of its own at each position.

    The weight is `[position, (kernel row, kernel column, input), output]`.
    """

    def __init__(self, inputs: int, outputs: int, side: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(side * side, 9 * inputs, outputs))
        self.bias = nn.Parameter(torch.empty(outputs, side, side))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = math.sqrt(3 / self.weight.shape[1])
        nn.init.uniform_(self.weight, -bound, bound)
        nn.init.uniform_(self.bias, 0, 1)

    def forward(self, x: Tensor) -> Tensor:
        side, padded = x.shape[-1], F.pad(x, (1, 1, 1, 1))
        shifts = [padded[..., i : i + side, j : j + side] for i in range(3) for j in range(3)]
        patches = torch.cat(shifts, 1).permute(0, 2, 3, 1).flatten(1, 2)
        y = torch.unflatten(per_position(patches, self.weight), 1, (side, side))
        return y.permute(0, 3, 1, 2) + self.bias


class Darknet(Network):
    """`local` is the width of the locally connected layer, or 0 for none."""

    def __init__(
        self, classes: int, plan: Plan, boxes: int, local: int = 0, side: int = 7, shrink: int = 1
    ) -> None:
        super().__init__(classes)
        self.side, self.boxes = side, boxes
        self.features, channels = convolutions(plan, shrink, batch_norm=True)
        if local:
            self.features.append(LocallyConnected(channels, local // shrink, side))
            self.features.extend([nn.LeakyReLU(LEAK), nn.Dropout(0.5)])
            channels = local // shrink
        self.head = nn.Linear(channels * side * side, side * side * (5 * boxes + classes))

    def forward(self, x: Tensor) -> Tensor:
        blocks: Tensor = self.head(self.features(x).flatten(1))
        return blocks

    def describe(self, preprocessing: Preprocessing) -> HeadSpec:
        return HeadSpec(
            "yolov1-darknet", self.classes, grid=(self.side, self.side), boxes=self.boxes
        )


def conv_norm_relu(inputs: int, outputs: int, size: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class ResNetYOLO(Network):
    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.backbone = ResNet(imagenet.CLASSES)
        del self.backbone.fc
        self.context = conv_norm_relu(512, 128, 1)
        self.neck = nn.Sequential(conv_norm_relu(256 + 128, 256, 1), conv_norm_relu(256, 256, 3))
        self.head = nn.Conv2d(256, 2 * 5 + classes, 1)
        # Training starts from two centred boxes of different sizes, with no confidence in either.
        start = [0.5, 0.5, 0.3, 0.3, 0, 0.5, 0.5, 0.5, 0.5, 0] + [1 / classes] * classes
        nn.init.normal_(self.head.weight, std=0.001)
        self.head.bias = nn.Parameter(torch.tensor(start))

    def forward(self, x: Tensor) -> Tensor:
        fine, coarse = self.backbone.features(x)
        context = F.interpolate(self.context(coarse), scale_factor=2)
        context = context[..., : fine.shape[2], : fine.shape[3]]
        cells: Tensor = self.head(self.neck(torch.cat([fine, context], 1)))
        return cells.permute(0, 2, 3, 1)

    def describe(self, preprocessing: Preprocessing) -> HeadSpec:
        grid = (math.ceil(preprocessing.height / 16), math.ceil(preprocessing.width / 16))
        return HeadSpec("yolov1", self.classes, grid=grid, boxes=2)


_DARKNET_INPUT = Preprocessing(448, 448, interpolation="darknet")

MODELS = (
    Architecture(
        "yolov1",
        "Detection as one regression onto a 7×7 grid",
        YOLOv1,
        Preprocessing(448, 448),
        classes=20,
        darknet=("yolov1-darknet", "yolov1-tiny"),
    ),
    Architecture(
        "yolov1-darknet",
        "YOLOv1 as released, with a locally connected layer",
        partial(Darknet, plan=FULL, boxes=3, local=256),
        _DARKNET_INPUT,
        classes=20,
        darknet=("yolov1-darknet",),
    ),
    Architecture(
        "yolov1-tiny",
        "YOLOv1 with eight convolutions",
        partial(Darknet, plan=TINY, boxes=2),
        _DARKNET_INPUT,
        classes=20,
        darknet=("yolov1-tiny",),
    ),
    Architecture(
        "yolov1-resnet18",
        "A fine YOLOv1 grid on a pretrained backbone",
        ResNetYOLO,
        Preprocessing(320, 320, mean=imagenet.MEAN, std=imagenet.STD),
        classes=20,
        any_size=True,
        backbone=HubWeights("timm/resnet18.a1_in1k"),
    ),
)
