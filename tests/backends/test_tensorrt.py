import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tensorrt_rtx_builder as rtx
from onnx import numpy_helper
from onnx_models import Net
from sources import exporter

from edgecnn import EdgeCNNError
from edgecnn.backends.tensorrt.parsers import check_model
from edgecnn.board.bundle import open_bundle
from edgecnn.export import export_model
from edgecnn.models.loading import load_model


@pytest.mark.slow
def test_all_20_convolutions_of_resnet18_are_built_in_int8(tmp_path):
    bundle = exporter(load_model("resnet18", "random"), tmp_path)("jetson", "int8")
    log = rtx.build(bundle.model_files[0])
    convolutions = re.findall(r"LayerType: correlation, Inputs: (.*?)Outputs:", log)
    # The input's type comes first, and then the weights'.
    types = [re.findall(r"Datatype: (\w+)", layer)[:2] for layer in convolutions]
    assert types == [["Int8", "Int8"]] * 20


@pytest.fixture
def quantised(model):
    bundle = export_model(model, "jetson-xavier-jp4", precision="int8", effort="fast")
    return onnx.load(bundle.model_files[0])


def replace_first(model, op, position, value):
    name = next(node for node in model.graph.node if node.op_type == op).input[position]
    tensor = next(t for t in model.graph.initializer if t.name == name)
    tensor.CopyFrom(numpy_helper.from_array(value, name))


def test_the_builder_rejects_a_wrong_graph(quantised):
    onnx.save(quantised, "right.onnx")
    assert rtx.build("right.onnx")
    replace_first(quantised, "QuantizeLinear", 2, np.array(3, np.int8))
    onnx.save(quantised, "wrong.onnx")
    with pytest.raises(rtx.Rejected, match=r"(?i)zero"):
        rtx.build("wrong.onnx")


def per_input_channel(model):
    next(node for node in model.graph.node if node.attribute).attribute[0].i = 1


def int8_weights(model):
    rounding = next(node for node in model.graph.node if node.attribute)
    rounding.op_type = "DequantizeLinear"


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda m: replace_first(m, "QuantizeLinear", 2, np.array(0, np.uint8)), "not symmetric"),
        (lambda m: replace_first(m, "QuantizeLinear", 1, np.ones(3, np.float32)), "per channel"),
        (lambda m: replace_first(m, "QuantizeLinear", 1, np.zeros((), np.float32)), "positive"),
        (int8_weights, "reads an int8 constant"),
        (per_input_channel, "another axis"),
        (lambda m: setattr(m.opset_import[0], "version", 18), "opset 18"),
        (lambda m: setattr(m, "ir_version", 10), "IR version is 10"),
        (lambda m: setattr(m.graph.node[-1], "op_type", "Mod"), "needs TensorRT 8.5"),
    ],
)
def test_our_check_catches_what_only_a_boards_tensorrt_refuses(quantised, spoil, expected):
    check_model(quantised, (8, 2))
    spoil(quantised)
    with pytest.raises(EdgeCNNError, match=expected):
        check_model(quantised, (8, 2))


def test_only_inputs_of_layers_and_the_skip_branch_are_quantised(quantised):
    makers = {name: node.op_type for node in quantised.graph.node for name in node.output}
    reads = {n.op_type: [makers.get(x) for x in n.input] for n in quantised.graph.node}
    assert reads["Conv"] == reads["Gemm"] == ["DequantizeLinear", "DequantizeLinear", None]
    assert reads["Add"] == ["Conv", "DequantizeLinear"]


@pytest.mark.parametrize(
    ("target", "precision", "flags"),
    [
        ("jetson-nano", "fp16", "--workspace=1024 --fp16"),
        ("jetson-xavier-nx", "int8", "--memPoolSize=workspace:1024 --int8 --fp16"),
        ("jetson", "fp16", "--memPoolSize=workspace:1024 --stronglyTyped"),
    ],
)
def test_the_trtexec_line_suits_the_board(model, target, precision, flags):
    manifest = export_model(model, target, precision=precision, effort="fast").manifest
    start = "/usr/src/tensorrt/bin/trtexec --onnx=model.onnx --saveEngine=model.engine"
    assert manifest.trtexec == f"{start} {flags}"


def test_what_would_overflow_fp16_stays_in_fp32(tmp_path):
    net = Net()
    large = net.Conv(net.Relu(net.conv("x", 4)), net.weight(4, 4, 1, 1) * 1000)
    length = net.Sqrt(
        net.ReduceSum(net.Mul(large, large, name="square"), [1], name="sum"), name="root"
    )
    file = net.save(tmp_path / "net.onnx", length)
    bundle = export_model(file, "jetson-xavier-nx", tmp_path / "out")
    manifest = bundle.manifest
    assert [name.split("/")[0] for name in manifest.fp32_layers] == ["square", "sum", "root"]
    assert f"--layerPrecisions={manifest.fp32_layers[0]}:fp32" in manifest.trtexec
    found = {(op.name, op.precision) for op in manifest.operators}
    assert found >= {("Conv", "fp16"), ("Mul", "fp32"), ("ReduceSum", "fp32")}
    assert rtx.build(bundle.model_files[0])
    with pytest.raises(EdgeCNNError, match="fp16 cannot hold the values in square, sum, root"):
        export_model(file, "jetson-nano", tmp_path / "out")


def test_before_8_5_an_fp16_engine_is_built_from_an_fp32_graph(tmp_path):
    net = Net()
    file = net.save(tmp_path / "net.onnx", net.conv(net.Clip(net.conv("x", 4), 0.0, 6.0), 4))
    old, new = (
        onnx.load(export_model(file, target, tmp_path / target).model_files[0])
        for target in ("jetson-nano", "jetson-xavier-nx")
    )
    assert {tensor.data_type for tensor in old.graph.initializer} == {onnx.TensorProto.FLOAT}
    with pytest.raises(EdgeCNNError, match="has fp16 operands"):
        check_model(new, (8, 2))


def test_before_10_weights_are_floats_that_round_to_the_same_integers(model):
    old, new = (
        export_model(model, target, precision="int8", effort="fast")
        for target in ("jetson-xavier-nx", "jetson")
    )
    assert old.manifest.operators == new.manifest.operators
    assert np.array_equal(old.reference()[1][0], new.reference()[1][0])
    assert old.model_bytes > 2 * new.model_bytes


@pytest.mark.parametrize("shape", [(1, 360), (1, 3, 120)])
def test_every_part_of_a_dense_layer_is_pinned(tmp_path, shape):
    net = Net()
    large = net.MatMul(net.Reshape(net.conv("x", 3), shape), net.weight(shape[-1], 4) * 1e5)
    file = net.save(tmp_path / "net.onnx", net.Mul(net.Add(large, np.ones(4)), large))
    options = {"head": "raw"}
    bundle = export_model(file, "jetson-xavier-nx", tmp_path / "out", **options)
    nodes = onnx.load(bundle.model_files[0]).graph.node
    dense = [node for node in nodes if node.op_type in ("Gemm", "MatMul", "Add", "Mul")]
    assert "Gemm" not in {node.op_type for node in dense}
    assert {node.name for node in dense} <= set(bundle.manifest.fp32_layers)
    assert rtx.build(bundle.model_files[0])


@pytest.mark.slow
def test_the_real_yolov1(tmp_path):
    command = [sys.executable, "-m", "edgecnn", "export", "yolov1", "--target", "jetson"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "good for timing only" in done.stderr
    bundle = open_bundle(tmp_path / "yolov1-jetson")
    assert bundle.model_bytes == pytest.approx(2 * 271_703_550, rel=0.001)
    assert bundle.manifest.verification.outputs[0].snr_db > 40
    assert rtx.build(bundle.model_files[0])
    bundle.model_files[0].unlink()
