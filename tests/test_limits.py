"""The limits in docs/troubleshooting.md. The manifest's and devices.yaml's are tested with them."""

import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import Net

from edgecnn import EdgeCNNError
from edgecnn.core.images import read_image
from edgecnn.export import export_model

HUGE = """
import torch
def build():
    net = torch.nn.Conv2d(3, 4, 1)
    net.register_buffer("table", torch.zeros(1).expand(600_000_000))
    return net
"""


def header_alone(folder, width, height):
    (folder / "scan.pgm").write_text(f"P5 {width} {height} 255 ")
    return folder / "scan.pgm"


@pytest.mark.filterwarnings("error")
def test_an_image_at_the_limit_is_decoded_with_no_warning(tmp_path):
    file = header_alone(tmp_path, 25_000, 10_000)
    with file.open("ab") as stream:
        stream.truncate(stream.tell() + 250_000_000)
    assert read_image(file).shape == (10_000, 25_000)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("height", [10_001, 1_000_000])
def test_a_larger_image_is_refused_by_its_header(tmp_path, height):
    with pytest.raises(EdgeCNNError, match=r"scan\.pgm' has over 250 million pixels"):
        read_image(header_alone(tmp_path, 25_000, height))


def test_a_torch_model_over_2_gib_is_refused_before_conversion(tmp_path, monkeypatch):
    monkeypatch.delattr("torch.onnx.export")
    (tmp_path / "huge.py").write_text(HUGE)
    with pytest.raises(EdgeCNNError, match=r"2\.2 GiB as floats"):
        export_model(f"{tmp_path}/huge.py:build", "arm", tmp_path / "out", input_shape=(1, 3, 8, 8))


@pytest.mark.parametrize(
    ("shape", "weights", "expected"),
    [
        ([1, 3, 8, 8], 600_000_000, r"2\.2 GiB as floats"),
        ([1, 3, 4097, 4096], 1, "at most 4096×4096 pixels"),
        ([1, 400, 800, 800], 1, "at most 50,331,648 values"),
    ],
)
def test_an_onnx_file_is_refused_before_its_weights_are_read(tmp_path, shape, weights, expected):
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[weights])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="absent.bin")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    nodes = [helper.make_node("Add", ["x", "table"], ["y"])]
    onnx.save(
        helper.make_model(helper.make_graph(nodes, "", [x], [y], [table])), tmp_path / "a.onnx"
    )
    with pytest.raises(EdgeCNNError, match=expected):
        export_model(tmp_path / "a.onnx", "arm", tmp_path / "out")


def test_an_export_that_cannot_fit_in_memory_says_so_before_it_runs_the_model(
    tmp_path, monkeypatch
):
    net = Net((1, 3, 4096, 4096))
    file = net.save(tmp_path / "a.onnx", net.GlobalAveragePool(net.conv("x", 1 << 16, 1)))
    monkeypatch.setattr("edgecnn.export.pipeline.describe", None)
    with pytest.raises(EdgeCNNError, match=r"needs at least \d{5}.* smaller `input_shape`"):
        export_model(file, "arm", tmp_path / "out")
