import logging
import struct
from dataclasses import replace
from functools import partial

import needs
import numpy as np
import pytest
import torch

from edgecnn.board.spec import HeadSpec, Preprocessing
from edgecnn.core.errors import EdgeCNNError
from edgecnn.models import darknet
from edgecnn.models.architectures.yolo import POOL, Conv, Darknet
from edgecnn.models.builtin import skeleton
from edgecnn.models.loading import load_model
from edgecnn.models.registry import registry

TINY_BYTES, FULL_BYTES = 108_399_816, 789_312_988
MINI = (Conv(8, 7, 2), POOL, Conv(6, 1), Conv(12, 3, normalised=False), POOL, Conv(10, 3, 2))


def zeros_file(path, size, version=(0, 1, 0)):
    with path.open("wb") as file:
        file.write(struct.pack("<3i", *version))
        file.truncate(size)
    return path


@pytest.mark.parametrize("header", ["v0.1", "v0.2", "transposed"])
@pytest.mark.parametrize("batch", [1, 2])
def test_outputs_equal_darknets_own(header, batch, monkeypatch):
    folder = needs.data("darknet-mini")
    mini = replace(
        registry()["yolov1-darknet"],
        build=partial(Darknet, plan=MINI, boxes=3, local=5, side=4),
        preprocessing=Preprocessing(56, 56),
        classes=4,
    )
    monkeypatch.setitem(registry(), "yolov1-darknet", mini)
    model = load_model("yolov1", folder / f"mini-{header}.weights")
    with torch.no_grad():
        output = model.module(torch.tensor(np.load(folder / "input.npy")).repeat(batch, 1, 1, 1))
    np.testing.assert_allclose(output[-1], np.load(folder / "output.npy"), atol=1e-5)
    assert model.head == HeadSpec("yolov1-darknet", 4, grid=(4, 4), boxes=3)


def test_batch_norm_divides_as_darknet_does_where_the_variance_is_tiny(tmp_path):
    module = torch.nn.Sequential(torch.nn.Conv2d(1, 1, 1, bias=False), torch.nn.BatchNorm2d(1))
    path = tmp_path / "one.weights"
    bias, scale, mean, variance, weight = 0.5, 2.0, 1e-4, 1e-8, 1.0
    path.write_bytes(struct.pack("<4i5f", 0, 1, 0, 0, bias, scale, mean, variance, weight))
    module.load_state_dict(darknet.read_darknet(path, module), strict=False)
    output = module.eval()(torch.full((1, 1, 1, 1), 3e-4))
    assert output.item() == pytest.approx(2 * 2e-4 / (1e-4 + 1e-6) + 0.5, rel=1e-5)


@pytest.mark.parametrize(
    ("size", "version", "name"),
    [
        (TINY_BYTES, (0, 1, 0), "yolov1-tiny"),
        (TINY_BYTES + 4, (0, 2, 0), "yolov1-tiny"),
        (FULL_BYTES, (0, 0, 0), "yolov1-darknet"),
    ],
)
def test_the_layout_is_recognised_by_the_length(size, version, name, tmp_path):
    layouts = {name: skeleton(registry()[name]) for name in registry()["yolov1"].darknet}
    assert darknet.recognise(zeros_file(tmp_path / "w", size, version), layouts) == name


def test_yolov1_says_which_layout_it_took(tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        model = load_model("yolov1", zeros_file(tmp_path / "tiny.weights", TINY_BYTES))
    assert "layout of yolov1-tiny" in caplog.text
    assert model.weights.source == "tiny.weights (darknet, yolov1-tiny)"
    assert model.weights.trained
    assert model.head == HeadSpec("yolov1-darknet", 20, grid=(7, 7), boxes=2)
    assert model.preprocessing == Preprocessing(448, 448, interpolation="darknet")
    assert (len(model.labels), model.labels[14]) == (20, "person")


@pytest.mark.parametrize("size", [0, 3, TINY_BYTES - 4, TINY_BYTES + 4, FULL_BYTES - 1])
def test_any_other_length_is_refused(size, tmp_path):
    with pytest.raises(EdgeCNNError, match=f"{size:,} bytes, against"):
        load_model("yolov1", zeros_file(tmp_path / "yolov1.weights", size))


def test_a_named_layout_refuses_the_other_ones_file(tmp_path):
    with pytest.raises(EdgeCNNError, match="108,399,816 for yolov1-tiny"):
        load_model("yolov1-tiny", zeros_file(tmp_path / "yolov1.weights", FULL_BYTES))


def test_a_downloaded_web_page_is_named_as_one(tmp_path):
    (tmp_path / "yolov1.weights").write_text("\n<!DOCTYPE html><html>Not found</html>")
    with pytest.raises(EdgeCNNError, match="web page"):
        load_model("yolov1", tmp_path / "yolov1.weights")
