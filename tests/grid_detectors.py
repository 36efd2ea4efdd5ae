"""Detectors that decode their boxes from grids, each as a well-known one spells it."""

import torch
from torch import nn

from edgecnn.export import export_model

HEIGHT, WIDTH = 96, 640
PRIORS = torch.tensor([[10.0, 13], [16, 30], [33, 23]])


def strides_of(maps):
    return [WIDTH // y.shape[3] for y in maps]


def cells(stride):
    rows, columns = (torch.arange(size // stride) for size in (HEIGHT, WIDTH))
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2).float()


def anchor_free(maps, posed=False, corners=False):
    """As Ultralytics decodes its boxes."""
    centres = torch.cat([cells(s).reshape(-1, 2) + 0.5 for s in strides_of(maps)]).T[None]
    strides = torch.cat([torch.full((cells(s).numel() // 2,), s) for s in strides_of(maps)])
    sides, classes = torch.cat([y[:, :6].flatten(2) for y in maps], 2).split([4, 2], 1)
    before, after = (sides.sigmoid() * 4).chunk(2, 1)
    first, last = centres - before, centres + after
    boxes = torch.cat([first, last] if corners else [(first + last) / 2, last - first], 1) * strides
    points = torch.cat([y[:, 6:12].flatten(2) for y in maps], 2).reshape(1, 2, 3, -1)
    placed = (points[:, :, :2] * 2 + (centres - 0.5)) * strides
    points = torch.cat([placed, points[:, :, 2:].sigmoid()], 2).flatten(1, 2)
    return torch.cat([boxes, classes.sigmoid(), *[points] * posed], 1)


def with_priors(maps):
    """As YOLOv5 does."""
    rows = []
    for y, stride in zip(maps, strides_of(maps), strict=True):
        shares = y.reshape(1, 3, 7, *y.shape[2:]).permute(0, 1, 3, 4, 2).sigmoid()
        centres, sizes, scores = shares.split([2, 2, 3], 4)
        centres = (centres * 2 + (cells(stride) - 0.5)) * stride
        sizes = (sizes * 2) ** 2 * (PRIORS * stride / 8)[:, None, None]
        rows.append(torch.cat([centres, sizes, scores], 4).reshape(1, -1, 7))
    return torch.cat(rows, 1)


def with_logarithms(maps):
    """As YOLOX does, for which the decoder has no row."""
    rows = []
    for y, stride in zip(maps, strides_of(maps), strict=True):
        centres, sizes, scores = y[:, :7].permute(0, 2, 3, 1).split([2, 2, 3], 3)
        boxes = torch.cat([centres + cells(stride), (sizes + 1).exp()], 3) * stride
        rows.append(torch.cat([boxes, scores.sigmoid()], 3).reshape(1, -1, 7))
    return torch.cat(rows, 1)


class Net(nn.Module):
    def __init__(self, decode, strides):
        super().__init__()
        torch.manual_seed(0)
        self.decode, self.stem = decode, nn.Conv2d(3, 8, strides[0], strides[0])
        self.grids = nn.ModuleList(nn.Conv2d(8, 21, *[s // strides[0]] * 2) for s in strides)

        for grid in self.grids:
            grid.bias.data[4::7] = -1.5

    def forward(self, x):
        x = self.stem(x * 4 - 2).relu()
        return self.decode([grid(x) for grid in self.grids])


def exported(head, decode, pictures, folder, strides=(8, 16, 32)):
    file, example = folder / "net.onnx", torch.rand(1, 3, HEIGHT, WIDTH)
    torch.onnx.export(Net(decode, strides).eval(), (example,), file, dynamo=False, opset_version=17)
    options = {"head": head, "calib": pictures, "effort": "fast", "resize": "stretch", "mean": 0}
    return file, export_model(file, "arm", folder / "out", min_agreement=0, **options)
