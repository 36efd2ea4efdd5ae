"""AlexNet: Krizhevsky et al., "ImageNet Classification with Deep Convolutional Neural Networks".

Departure: this is the one-tower form of Krizhevsky's "One weird trick" (2014) that the public
weights are for, with no local response normalisation. Layers are named as in torchvision.
"""

from torch import Tensor, nn

from edgecnn.models.base import Architecture, Network
from edgecnn.models.imagenet import centre_crop
from edgecnn.models.weights import torchvision_weights


class AlexNet(Network):
    """`shrink` divides every layer's width."""

    def __init__(self, classes: int, shrink: int = 1) -> None:
        super().__init__(classes)
        c1, c2, c3, c4, dense = (width // shrink for width in (64, 192, 384, 256, 4096))
        self.features = nn.Sequential(
            *(nn.Conv2d(3, c1, 11, stride=4, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(c1, c2, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(c2, c3, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(c3, c4, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(c4, c4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2)),
        )
        self.classifier = nn.Sequential(
            *(nn.Dropout(), nn.Linear(c4 * 6 * 6, dense), nn.ReLU()),
            *(nn.Dropout(), nn.Linear(dense, dense), nn.ReLU()),
            nn.Linear(dense, classes),
        )

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(x).flatten(1))
        return logits


MODELS = (
    Architecture(
        "alexnet",
        "ReLU, dropout and overlapping pools",
        AlexNet,
        centre_crop(0.875, "bilinear"),
        public=torchvision_weights("alexnet-owt-7be5be79.pth"),
    ),
)
