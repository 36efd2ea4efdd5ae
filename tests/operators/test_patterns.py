"""What torch's exporters really write for common layers, through whole exports."""

import boards
import numpy as np
import pytest
import torch
from onnx_models import snr
from pictures import picture_folder
from torch import nn
from torch.nn import functional as F

from edgecnn import EdgeCNNError
from edgecnn.core.images import read_image
from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

SHAPE = (1, 3, 15, 21)
TARGETS = [("arm", "fp32"), ("arm", "int8"), ("intel", "int8"), ("jetson", "fp16")]


def assigned(x):
    y = x.clone()
    y[:, :2] = y[:, :2].sigmoid() * 2
    y[:, 4:, 1::4, 2] = 0.5
    y[:, [5, 3]] = y[:, [2, 4]].relu()
    return y


def warped(x, **how):
    axes = [torch.linspace(-1.1, 1.1, size) for size in x.shape[2:]]
    grid = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)
    return F.grid_sample(x, grid + x[:, :2].permute(0, 2, 3, 1).tanh() * 0.1, **how)


def strongest(x):
    rows = x.flatten(2)
    values, places = rows[:, 0].topk(12)
    return torch.cat([values, rows[:, :1].gather(2, places[:, None])[0], rows[0, 0][places]], 1)


def pyramid(x):
    pooled = (F.adaptive_avg_pool2d(x, size) for size in (2, 3, 6))
    return torch.cat([F.interpolate(y, x.shape[2:], mode="bilinear") for y in pooled], 1)


def volume(x):
    weight = torch.linspace(-1, 1, 4 * 2 * 18).sin().reshape(4, 2, 2, 3, 3)
    y = F.conv3d(x.reshape(1, 2, 4, 15, 21), weight, None, (1, 2, 1), (1, 1, 0))
    return F.avg_pool3d(F.max_pool3d(y, 2), (2, 2, 3), 1)


def normalised(x):
    y = F.local_response_norm(x, 3, 0.1) + F.group_norm(x, 2) + F.normalize(x, dim=1)
    return y + F.layer_norm(x, x.shape[3:])


# Each with the least decibels in int8.
PATTERNS = {
    "assignment": (assigned, 41),
    "bilinear by 1.5": (lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"), 34),
    "corners by 0.5": (lambda x: F.interpolate(x, None, 0.5, "bilinear", True), 35),
    "bicubic": (lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"), 32.5),
    "adaptive pools": (pyramid, 36),
    "adaptive maximum": (lambda x: F.adaptive_max_pool2d(x, (5, 3)), 39),
    "grid": (lambda x: warped(x, align_corners=False), 26.5),
    "grid at the border": (lambda x: warped(x, padding_mode="border", align_corners=True), 28),
    "top k": (strongest, 42),
    "einsum": (lambda x: torch.einsum("bchw,bdhw->bcd", x, x.tanh()), 40),
    "masks": (lambda x: torch.where(x > x.mean(), x, -x).masked_fill(x < -0.5, 1), 25),
    "volume": (volume, 39),
    "norms": (normalised, 29.5),
    "positions": (lambda x: x + (x.cumsum(3) / 8).sin() + F.softsign(x) * F.selu(x), 33.5),
}


class Net(nn.Module):
    def __init__(self, tail):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.tail = nn.Conv2d(3, 8, 3, padding=1), tail

    def forward(self, x):
        return self.tail(self.conv(x * 4 - 2))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return picture_folder(tmp_path_factory.mktemp("photos"), 12)


def runs(tail, dynamo, photos, folder, targets=TARGETS):
    """For each target, its precision, and the outputs of torch and of the bundle."""
    net, file = Net(tail).eval(), folder / "net.onnx"
    opset = None if dynamo else 17
    torch.onnx.export(net, (torch.rand(SHAPE),), file, dynamo=dynamo, opset_version=opset)
    for target, precision in targets:
        options = {"precision": precision, "calib": photos, "head": "raw", "scale": 1 / 255}
        bundle = export_model(file, target, folder / "out", **options)
        spec = bundle.manifest.preprocessing
        images = [preprocess(read_image(each), spec) for each in sorted(photos.iterdir())]
        with torch.no_grad():
            expected = np.stack([net(torch.from_numpy(x)).numpy() for x in images])
        yield bundle, expected, np.stack([y for [y] in map(load(bundle, 1).infer, images)])


@pytest.mark.parametrize(
    ("name", "dynamo"),
    [*((name, True) for name in PATTERNS), ("assignment", False), ("top k", False)],
)
def test_a_pattern(name, dynamo, photos, tmp_path):
    tail, least = PATTERNS[name]
    for bundle, expected, actual in runs(tail, dynamo, photos, tmp_path):
        floor = {"fp32": 120, "fp16": 35, "int8": least}[bundle.manifest.precision]
        assert snr(expected, actual) > floor, bundle.manifest.target
        if (bundle.manifest.target.name, bundle.manifest.precision) == ("arm", "int8"):
            [(_, there, here)] = boards.run_references(boards.old_python(), [bundle], tmp_path)
            assert min(map(snr, here, there)) > least - 1


def test_a_class_for_each_pixel_stays_in_integers(photos, tmp_path):
    def classes(x):
        return F.interpolate(x, (33, 33), mode="bilinear", align_corners=True).argmax(1)

    targets = [*TARGETS, ("jetson", "int8")]
    for bundle, expected, actual in runs(classes, False, photos, tmp_path, targets):
        assert actual.dtype == np.int64
        assert (expected == actual).mean() > 0.95
        if (bundle.manifest.target.name, bundle.manifest.precision) == ("arm", "int8"):
            assert "fp32" not in {operator.precision for operator in bundle.manifest.operators}


def test_a_refusal_keeps_its_reason(photos, tmp_path):
    def unpooled(x):
        return F.max_pool2d(x, 2, return_indices=True)[1] % 2 * F.avg_pool2d(x, 2)

    with pytest.raises(EdgeCNNError, match=r"MaxPool with indices: in /MaxPool"):
        list(runs(unpooled, False, photos, tmp_path, TARGETS[:1]))
