"""MobileNetV2: Sandler et al., "Inverted Residuals and Linear Bottlenecks", 2018.

Departure: the first block, whose expansion factor is 1, has no expansion layer, as in the authors'
code. Layers are named as in torchvision, and timm's names are translated.
"""

from torch import Tensor, nn

from edgecnn.models.base import Architecture, Network, State, global_average
from edgecnn.models.imagenet import centre_crop
from edgecnn.models.weights import HubWeights

# The paper's table 2: expansion t, channels c, repeats n, first stride s.
STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def conv_relu6(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU6())


class InvertedResidual(nn.Module):
    """Expand, filter each channel, and project back with no activation."""

    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.conv = nn.Sequential(
            *([conv_relu6(inputs, wide, 1)] if expansion > 1 else []),
            conv_relu6(wide, wide, 3, stride, groups=wide),
            nn.Conv2d(wide, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv(x)
        return x + y if self.residual else y


class MobileNetV2(Network):
    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        layers, inputs = [conv_relu6(3, 32, 3, stride=2)], 32
        for expansion, outputs, repeats, first_stride in STAGES:
            for stride in [first_stride] + [1] * (repeats - 1):
                layers.append(InvertedResidual(inputs, outputs, stride, expansion))
                inputs = outputs
        self.features = nn.Sequential(*layers, conv_relu6(inputs, 1280, 1))
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(1280, classes))

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(global_average(self.features(x)))
        return logits


def from_timm(state: State) -> State:
    names = {
        "conv_stem": "features.0.0",
        "bn1": "features.0.1",
        "conv_head": "features.18.0",
        "bn2": "features.18.1",
        "classifier": "classifier.1",
    }
    plain = {"conv_dw": "0.0", "bn1": "0.1", "conv_pw": "1", "bn2": "2"}
    expanding = {
        "conv_pw": "0.0",
        "bn1": "0.1",
        "conv_dw": "1.0",
        "bn2": "1.1",
        "conv_pwl": "2",
        "bn3": "3",
    }
    blocks = [(stage, i) for stage, (_, _, repeats, _) in enumerate(STAGES) for i in range(repeats)]
    for number, (stage, i) in enumerate(blocks, start=1):
        for theirs, ours in (expanding if stage else plain).items():
            names[f"blocks.{stage}.{i}.{theirs}"] = f"features.{number}.conv.{ours}"

    def rename(key: str) -> str:
        layer, dot, tensor = key.rpartition(".")
        return names.get(layer, layer) + dot + tensor

    if "conv_stem.weight" not in state:
        return state
    return {rename(key): value for key, value in state.items()}


MODELS = (
    Architecture(
        "mobilenetv2",
        "Inverted residuals with depthwise convolutions",
        MobileNetV2,
        centre_crop(0.875, "bicubic"),
        any_size=True,
        public=HubWeights("timm/mobilenetv2_100.ra_in1k"),
        adapt=from_timm,
    ),
)
