"""`bench` and `inspect` on model files that other tools wrote."""

import shutil
from pathlib import Path

import boards
import needs
import onnx
import openvino
import pytest
from cli_runner import invoke
from onnx_models import Net

from edgecnn.core.files import sha256

QUICK = ("--duration", "0.02", "--json")


@pytest.fixture
def open_sizes(model):
    """open.onnx, with its weights beside it, and open.xml. They take any size."""
    net = Net()
    proto = net.model(net.Relu(net.conv("x", 16)))
    for axis in (0, 2, 3):
        proto.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"
    proto = onnx.shape_inference.infer_shapes(proto)
    onnx.save(proto, "open.onnx", save_as_external_data=True, location="open.data")
    openvino.save_model(openvino.convert_model("open.onnx"), "open.xml")


@pytest.mark.parametrize(
    ("name", "shape", "operator"),
    [
        ("vww_96_int8", [1, 96, 96, 3], ("DEPTHWISE_CONV_2D", 13)),
        ("resnet8_int8", [1, 32, 32, 3], ("ADD", 3)),
        ("kws_int8", [1, 49, 10, 1], ("DEPTHWISE_CONV_2D", 4)),
        ("ad01_int8", [1, 640], ("FULLY_CONNECTED", 10)),
    ],
)
def test_mlperf_tinys_files_are_described(capfd, name, shape, operator):
    file = needs.data("models") / f"{name}.tflite"
    said = invoke(capfd, "inspect", file, "--json").json
    assert (said["precision"], said["bytes"]) == ("int8", file.stat().st_size)
    assert (said["input"]["dtype"], said["input"]["shape"][1:]) == ("int8", shape[1:])
    assert operator in {(each["name"], each["count"]) for each in said["operators"]}


@pytest.mark.slow
def test_files_are_timed_beside_a_bundle(capfd, model, bundle, open_sizes):
    shutil.copy(bundle("arm") / "model.tflite", "Theirs.TFLITE")
    names = [str(bundle("arm")), "Theirs.TFLITE", "net.onnx", "open.onnx", "open.xml"]
    before = set(Path().iterdir())
    results = invoke(capfd, "bench", *names, "--input-shape", "1,3,8,8", *QUICK).json["results"]
    assert [each["bundle"] for each in results] == names
    assert [each["reference_snr_db"] is None for each in results] == [False] + [True] * 4
    assert {each["comparison"]["baseline"] for each in results[1:]} == {names[0]}
    assert (results[1]["runtime"]["precision"], results[1]["sha256"]) == (
        "int8",
        sha256(Path(names[1])),
    )
    assert set(Path().iterdir()) == before


def test_a_file_is_timed_on_a_board(capfd, lab):
    file = needs.data("models") / "kws_int8.tflite"
    lab.add("pi", boards.old_python())
    [result] = invoke(capfd, "bench", file, "--host", "pi", *QUICK).json["results"]
    assert (result["machine"]["host"], result["runtime"]["name"]) == ("pi", "tflite-runtime")
    assert (result["bundle"], result["sha256"]) == (str(file), sha256(file))


@pytest.mark.parametrize("name", ["open.onnx", "open.xml"])
def test_open_sizes_are_shown_and_asked_for(capfd, open_sizes, name):
    assert "x: float32 [?, 3, ?, ?]" in invoke(capfd, "inspect", name).out
    result = invoke(capfd, "bench", name)
    assert result.status == 2 and "--input-shape x=N,3,N,N" in result.err


@pytest.mark.parametrize("command", ["bench", "inspect"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
@pytest.mark.parametrize("name", ["a.tflite", "a.xml", "a.onnx"])
def test_a_damaged_file_is_named(capfd, model, command, content, name):
    Path(name).write_bytes(content)
    Path("a.bin").touch()
    result = invoke(capfd, command, name)
    assert result.status == 1 and f"'{name}' cannot be read as a model" in result.err
