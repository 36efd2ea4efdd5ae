"""Models of the kinds that users bring, for `own_models.py:NAME`."""

import torch
import torchvision
from torch import nn


def _unit(inputs, outputs, kernel=3, stride=1):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.top, self.middle, self.bottom = _unit(3, 8), _unit(8, 16), _unit(16, 16)
        self.pool, self.resize = nn.MaxPool2d(2), nn.Upsample(scale_factor=2, mode="bilinear")
        self.merge, self.up = _unit(32, 16), nn.ConvTranspose2d(16, 8, 2, 2)
        self.mask = nn.Conv2d(16, 2, 1)

    def forward(self, x):
        top = self.top(x)
        middle = self.middle(self.pool(top))
        x = self.resize(self.bottom(self.pool(middle)))
        x = self.up(self.merge(torch.cat([x, middle], 1)))
        return self.mask(torch.cat([x, top], 1))


class AnchorFree(nn.Module):
    """Gives [1, 4 + 5, N] for a 64×64 image: boxes in pixels, above scores."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(_unit(3, 8, 3, 2), _unit(8, 16, 3, 2), _unit(16, 16, 3, 2))
        self.half_way, self.join, self.down = _unit(8, 8), _unit(24, 16, 1), _unit(16, 16, 3, 2)
        self.heads = nn.ModuleList(nn.Conv2d(16, 4 * 16 + 5, 1) for _ in range(2))
        self.expectation = nn.Conv2d(16, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(16.0).reshape(1, 16, 1, 1)
        cells = [(x + 0.5, y + 0.5, 64 / n) for n in (8, 4) for y in range(n) for x in range(n)]
        self.register_buffer("cells", torch.tensor(cells).T[None].contiguous())

    def forward(self, x):
        kept, changed = self.stem(x).chunk(2, 1)
        fine = self.join(torch.cat([kept, changed, changed + self.half_way(changed)], 1))
        maps = [
            head(x).flatten(2) for head, x in zip(self.heads, (fine, self.down(fine)), strict=True)
        ]
        bins, classes = torch.cat(maps, 2).split([64, 5], 1)
        sides = self.expectation(bins.reshape(1, 4, 16, -1).transpose(1, 2).softmax(1))[:, 0]
        low, high = self.cells[:, :2] - sides[:, :2], self.cells[:, :2] + sides[:, 2:]
        boxes = torch.cat([(low + high) / 2, high - low], 1) * self.cells[:, 2:]
        return torch.cat([boxes, classes.sigmoid()], 1)


class Exotic(nn.Module):
    class _Wave(nn.Module):
        def forward(self, x):
            return x.asinh()

    class _Angle(nn.Module):
        def forward(self, x):
            return x.tanh().acos()

    def __init__(self):
        super().__init__()
        self.stem, self.first, self.second = _unit(3, 4), self._Wave(), self._Wave()
        self.angle = self._Angle()

    def forward(self, x):
        return self.angle(self.second(self.first(self.stem(x))))


def small_densenet():
    return torchvision.models.DenseNet(12, (2, 3, 2), 16, num_classes=10)
