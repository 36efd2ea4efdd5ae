"""YOLO's boxes in int8, for an input so large that one scale across it would be too coarse."""

import boards
import numpy as np
import onnx_models
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from onnx_models import run, snr
from torch import nn

from edgecnn.data.generated import generated_image
from edgecnn.export import export_model
from edgecnn.runtime import _native, load
from edgecnn.runtime.heads import head_of
from edgecnn.runtime.preprocess import preprocess
from edgecnn.runtime.structs import input_struct

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

HEIGHT, WIDTH, STRIDES = 96, 640, (8, 16, 32)
PRIORS = torch.tensor([[10.0, 13], [16, 30], [33, 23]])


def cells(stride):
    rows, columns = (torch.arange(size // stride) for size in (HEIGHT, WIDTH))
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2).float()


def anchor_free(maps, posed=False):
    """As Ultralytics decodes its boxes."""
    centres = torch.cat([cells(s).reshape(-1, 2) + 0.5 for s in STRIDES]).T[None]
    strides = torch.cat([torch.full((cells(s).numel() // 2,), s) for s in STRIDES])
    sides, classes = torch.cat([y[:, :6].flatten(2) for y in maps], 2).split([4, 2], 1)
    before, after = (sides.sigmoid() * 4).chunk(2, 1)
    first, last = centres - before, centres + after
    boxes = torch.cat([(first + last) / 2, last - first], 1) * strides
    points = torch.cat([y[:, 6:12].flatten(2) for y in maps], 2).reshape(1, 2, 3, -1)
    placed = (points[:, :, :2] * 2 + (centres - 0.5)) * strides
    points = torch.cat([placed, points[:, :, 2:].sigmoid()], 2).flatten(1, 2)
    return torch.cat([boxes, classes.sigmoid(), *[points] * posed], 1)


def with_priors(maps):
    """As YOLOv5 does."""
    rows = []
    for y, stride in zip(maps, STRIDES, strict=True):
        shares = y.reshape(1, 3, 7, *y.shape[2:]).permute(0, 1, 3, 4, 2).sigmoid()
        centres, sizes, scores = shares.split([2, 2, 3], 4)
        centres = (centres * 2 + (cells(stride) - 0.5)) * stride
        sizes = (sizes * 2) ** 2 * (PRIORS * stride / 8)[:, None, None]
        rows.append(torch.cat([centres, sizes, scores], 4).reshape(1, -1, 7))
    return torch.cat(rows, 1)


class Net(nn.Module):
    def __init__(self, decode):
        super().__init__()
        torch.manual_seed(0)
        self.decode, self.stem = decode, nn.Conv2d(3, 8, 8, 8)
        self.grids = nn.ModuleList(nn.Conv2d(8, 21, s // 8, s // 8) for s in STRIDES)

        for grid in self.grids:
            grid.bias.data[4::7] = -1.5

    def forward(self, x):
        x = self.stem(x * 4 - 2).relu()
        return self.decode([grid(x) for grid in self.grids])


def exported(head, decode, pictures, folder):
    file, example = folder / "net.onnx", torch.rand(1, 3, HEIGHT, WIDTH)
    torch.onnx.export(Net(decode).eval(), (example,), file, dynamo=False, opset_version=17)
    options = {"head": head, "calib": pictures, "effort": "fast", "resize": "stretch"}
    return file, export_model(file, "arm", folder / "out", min_agreement=0, **options)


def test_keypoints_keep_a_fraction_of_a_pixel(pictures, tmp_path):
    file, bundle = exported("yolo-pose", lambda maps: anchor_free(maps, True), pictures, tmp_path)
    model, picture = load(bundle), generated_image(100, HEIGHT, WIDTH)
    x = preprocess(picture, bundle.manifest.preprocessing)
    [expected], [actual] = run(str(file), x), model.infer(x)
    assert np.abs(actual - expected)[0, [6, 7, 9, 10]].mean() < 0.2
    found = np.array([each.keypoints[1][:2] for each in model.predict(picture, score=0, iou=1)])
    inferred = actual[0, 9:11].T.clip(0, (WIDTH, HEIGHT))
    np.testing.assert_allclose(np.sort(found, 0), np.sort(inferred, 0), atol=1e-3)


@pytest.mark.parametrize(("head", "decode"), [("yolov8", anchor_free), ("yolov5", with_priors)])
def test_boxes_keep_a_fraction_of_a_pixel(head, decode, pictures, tmp_path):
    file, bundle = exported(head, decode, pictures, tmp_path)
    manifest, model, picture = bundle.manifest, load(bundle), generated_image(100, HEIGHT, WIDTH)
    assert [y.name for y in manifest.outputs][1:] == ["cell_boxes"] and manifest.format == 2
    assert {operator.precision for operator in manifest.operators} <= {"int8", "int32"}

    kind, x = head_of(manifest.head), preprocess(picture, manifest.preprocessing)
    [expected], [actual] = (map(kind.box_rows, y) for y in (run(str(file), x), model.infer(x)))
    stored = model._engine.run(manifest.encode(x))
    coarse = kind.box_rows(manifest.outputs[0].decode(stored[0]))
    assert np.abs(actual - expected).mean() < 0.15 < 0.75 < np.abs(coarse - expected).mean()

    found = np.array([each.box for each in model.predict(picture, score=0, iou=1)])
    corners = np.hstack([actual[:, :2] + side * actual[:, 2:] for side in (-0.5, 0.5)])
    corners = corners.clip(0, (WIDTH, HEIGHT) * 2)
    np.testing.assert_allclose(np.sort(found, 0), np.sort(corners, 0), atol=1e-3)

    [(_, there, here)] = boards.run_references(boards.old_python(), [bundle], tmp_path)
    assert min(map(snr, here, there)) > 30

    frame = input_struct(manifest.preprocessing, manifest.input), WIDTH, HEIGHT
    output = kind.c_output(manifest.outputs[0])
    alone = _native.detect(*frame, output, stored[0], (1, 0, False), len(found))
    assert np.abs(np.array([box for box, *_ in alone]) - found).mean() < 2


def test_the_bins_of_a_distance_are_weighed_exactly(pictures, tmp_path):
    net = onnx_models.Net()
    logits = net.Mul(net.conv("x", 16), 8.0)
    distance = net.Conv(net.Softmax(logits, axis=1), np.arange(16.0).reshape(1, 16, 1, 1))
    file = net.save(tmp_path / "bins.onnx", distance)
    bundle = export_model(file, "arm", tmp_path / "out", calib=pictures)
    runner = Interpreter(str(bundle.model_files[0]))
    [weight] = (t for t in runner.get_tensor_details() if t["shape"].tolist() == [1, 1, 1, 16])
    stored = runner.get_tensor(weight["index"]).ravel() * weight["quantization"][0]
    assert stored.tolist() == list(range(16))
