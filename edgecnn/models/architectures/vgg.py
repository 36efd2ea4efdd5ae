"""VGG: Simonyan and Zisserman, "Very Deep Convolutional Networks for Large-Scale Image
Recognition", 2015, configurations D and E. Layers are named as in torchvision.
"""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from edgecnn.models.base import Architecture, Network
from edgecnn.models.imagenet import centre_crop
from edgecnn.models.weights import torchvision_weights


class VGG(Network):
    """`depths` counts each stage's convolutions. `shrink` divides every layer's width."""

    def __init__(self, classes: int, depths: Sequence[int], shrink: int = 1) -> None:
        super().__init__(classes)
        self.features, inputs = nn.Sequential(), 3
        for depth, width in zip(depths, (64, 128, 256, 512, 512), strict=True):
            for _ in range(depth):
                conv = nn.Conv2d(inputs, width // shrink, 3, padding=1)
                self.features.extend([conv, nn.ReLU(inplace=True)])
                inputs = width // shrink
            self.features.append(nn.MaxPool2d(2))
        dense = 4096 // shrink
        self.classifier = nn.Sequential(
            *(nn.Linear(inputs * 7 * 7, dense), nn.ReLU(), nn.Dropout()),
            *(nn.Linear(dense, dense), nn.ReLU(), nn.Dropout()),
            nn.Linear(dense, classes),
        )

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(x).flatten(1))
        return logits


def _entry(name: str, depths: Sequence[int], digest: str) -> Architecture:
    return Architecture(
        name,
        "Depth from 3×3 convolutions alone",
        partial(VGG, depths=depths),
        centre_crop(0.875, "bilinear"),
        public=torchvision_weights(f"{name}-{digest}.pth"),
    )


MODELS = (
    _entry("vgg16", (2, 2, 3, 3, 3), "397923af"),
    _entry("vgg19", (2, 2, 4, 4, 4), "dcbb9e9d"),
)
