"""A small depthwise ReLU6 network for MNIST, which stands in for a trained MobileNet."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

MODEL = f"{__file__}:build"


def build() -> nn.Module:
    def unit(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
        groups = inputs if kernel == 3 else 1
        layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        return [layer, nn.BatchNorm2d(outputs), nn.ReLU6()]

    layers = unit(1, 16, 5, 2)
    for inputs, outputs, stride in ((16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1)):
        layers += [*unit(inputs, inputs, 3, stride), *unit(inputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def train(mnist: Path, file: Path, steps: int = 900) -> str:
    """Strong weight decay lets channels fade, as they do in MobileNet's long training."""
    from edgecnn.data.datasets import read_labelled  # the peers import only `build`

    samples = read_labelled(mnist, "train")[: 64 * steps]
    images = torch.from_numpy(np.stack([s.pixels() for s in samples]))[:, None] / 255
    labels = torch.tensor([int(str(s.label)) for s in samples])
    torch.manual_seed(0)
    model = build().to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), momentum=0.9, weight_decay=5e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.2, total_steps=steps)
    for x, y in zip(images.split(64), labels.split(64), strict=True):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
        schedule.step()
    save_file({name: value.contiguous() for name, value in model.state_dict().items()}, file)
    return str(file)
