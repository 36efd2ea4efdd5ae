"""Microcontroller bundles, in TFLite Micro's own interpreter and through Arm's Vela."""

import json
import os
import re
import subprocess
from pathlib import Path

import needs
import numpy as np
import pytest
from cli_runner import invoke
from onnx_models import Net, run
from programs import M4, calibrated, in_tflite_micro, lowered
from tflite_micro import runtime

from edgecnn import EdgeCNNError
from edgecnn.backends.micro import cmsis
from edgecnn.backends.tflite.file import read_outline
from edgecnn.core.images import read_image
from edgecnn.core.sizes import parse_size
from edgecnn.devices import find_device
from edgecnn.export import export_model
from edgecnn.lowering.lower import Style, lower
from edgecnn.lowering.memory import MemoryPlan
from edgecnn.runtime import _native, load
from edgecnn.runtime.preprocess import preprocess
from edgecnn.runtime.structs import input_struct

NATIVE = Path(__file__).parents[2] / "native"
QUICK = {"effort": "fast", "scale": 1 / 255, "head": "raw"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def board(**keys):
    Path("devices.yaml").write_text(
        json.dumps({"devices": {"mine": {"base": "cortex-m4", **keys}}})
    )
    return "mine"


def mobile_net(side=64):
    net = Net((1, 3, side, side))
    x = net.Relu(net.conv("x", 8, strides=[2, 2]))
    for channels in (48, 32):
        x = net.Relu(net.conv(x, channels, 1))
        x = net.conv(net.Relu(net.conv(x, channels, strides=[2, 2], group=channels)), 8, 1)
    return net.save("net.onnx", net.dense(net.GlobalAveragePool(x), 10))


def registrations(bundle):
    return dict(re.findall(r"resolver\.(\w+)\((.*)\) ==", (bundle / "resolver.h").read_text()))


def up(channels, kernel, **attrs):
    def layers(net):
        x = net.conv("x", channels, 1)
        weight = net.weight(channels, 3, *kernel)
        return net.Relu(net.ConvTranspose(x, weight, net.rng.normal(0, 0.1, 3), **attrs))

    return layers


def along_a_row(net):
    x = net.Reshape(net.conv("x", 8, 1), [2, 8, 1, 120])
    return net.Conv(x, net.weight(8, 8, 1, 7), strides=[1, 4], pads=[0, 2, 0, 1])


def five_axes(net):
    return net.Reshape(net.conv("x", 4, 1), [2, 2, 2, 12, 10])


def large_matrix(net):
    x = net.Resize(net.conv("x", 8, 1), "", "", [2, 8, 80, 60], mode="nearest")
    return net.Transpose(net.Reshape(x, [8, -1]))


SHUFFLED = [5, 3, 1, 4, 2, 0]
MISCOMPUTED = {
    "pixel shuffle": lambda net: net.DepthToSpace(net.conv("x", 16), blocksize=2, mode="CRD"),
    "six axes": lambda net: net.Transpose(net.Reshape("x", [2, 3, 3, 4, 2, 5]), perm=SHUFFLED),
    "padded upsampling": up(16, (4, 4), strides=[2, 2], pads=[1] * 4),
    "SAME upsampling": up(20, (5, 3), strides=[2, 2], pads=[1, 0, 2, 1]),
    "strides beyond the kernel": up(4, (2, 1), strides=[3, 4]),
    "no stride": up(4, (3, 3), pads=[1] * 4),
    "strided row": along_a_row,
    "padding five axes": lambda net: net.Pad(five_axes(net), [1, 0, 1, 0, 2, 0, 1, 0, 0, 1], 0.3),
    "dense on five axes": lambda net: net.MatMul(five_axes(net), net.weight(10, 6)),
    "one output for each position": lambda net: net.MatMul("x", net.weight(10, 1)),
    "product on five axes": lambda net: net.MatMul(five_axes(net), net.weight(1, 1, 2, 10, 6)),
    "large matrix": large_matrix,
    "a mask": lambda net: net.Where(net.Less(x := net.conv("x", 3), "x"), x, "x"),
}


def miscomputed(op):
    """Whether CMSIS-NN gets it wrong, as seen on an emulated M4 and M55."""
    shape = op.inputs[0].shape
    match op.kind:
        case "TRANSPOSE":
            return len(shape) > 4 or (len(shape) == 2 and shape[1] > 8192)
        case "PAD" | "PADV2" | "BATCH_MATMUL":
            return len(shape) > 4
        case "CAST":
            return op.output.dtype == "bool"
        case "CONV_2D":
            return shape[1] == 1 and op.window.strides[1] > 1
        case "FULLY_CONNECTED":
            return len(shape) > (2 if op.output.shape[-1] == 1 else 4)
    return op.kind == "TRANSPOSE_CONV"


@pytest.mark.parametrize("case", MISCOMPUTED)
def test_what_cmsis_nn_gets_wrong_is_restated_with_the_same_integers(case):
    net = Net((2, 3, 12, 10))
    graph, plan = calibrated(net.save("net.onnx", MISCOMPUTED[case](net)))
    plain, exact = lower(graph, plan, Style()).program, cmsis.lowered(graph, plan, M4).program
    assert any(map(miscomputed, plain.operators)) and not any(map(miscomputed, exact.operators))
    [expected], [found] = (
        in_tflite_micro(plain),
        in_tflite_micro(exact, MemoryPlan(exact).offsets()[0]),
    )
    assert len(np.unique(expected)) > 5 and np.array_equal(found, expected)


def turned(net):
    """Three axes, stored in another order than their own."""
    return net.Transpose(net.Reshape(net.conv("x", 8), [8, 12, 10]), perm=[2, 1, 0])


@pytest.mark.parametrize(
    "layers, dtype",
    [
        (lambda net: net.ArgMax(net.conv("x", 8), axis=1), "int32"),
        (lambda net: net.ArgMax(turned(net), axis=2), "int32"),
        (lambda net: net.Less(turned(net), 0.1), "bool"),
        (lambda net: net.Cast(net.Less(net.conv("x", 8), 0.1), to=2), "int32"),
    ],
    ids=["int64", "transposed indices", "transposed booleans", "uint8"],
)
def test_indices_and_booleans_use_only_types_that_its_kernels_have(layers, dtype, pictures):
    net = Net()
    file = net.save("net.onnx", layers(net))
    bundle = export_model(file, "cortex-m4", calib=pictures, **QUICK | {"min_agreement": 0})
    assert not {(op.name, op.precision) for op in bundle.manifest.operators} & {
        *(("CAST", "bool"), ("TRANSPOSE", "bool"), ("TRANSPOSE", "int32"))
    }
    image = preprocess(read_image(pictures / "100.png"), bundle.manifest.preprocessing)
    [found], [expected] = load(bundle).infer(image), run(file, image)
    assert found.dtype == dtype and np.mean(found == expected) > 0.95


def test_a_relu6_on_five_axes_keeps_its_scale(pictures):
    net = Net((2, 3, 12, 10))
    x = net.Clip(net.Transpose(net.Mul(five_axes(net), 9.0), perm=[1, 0, 3, 2, 4]), 0.0, 6.0)
    file = net.save("net.onnx", net.Transpose(x, perm=[4, 1, 0, 3, 2]))
    checks = export_model(file, "cortex-m4", calib=pictures, **QUICK).manifest.verification.outputs
    assert min(check.snr_db for check in checks) > 29


def test_a_restated_layer_leaves_no_weights_behind_in_flash():
    net = Net()
    bundle = export_model(
        net.save("net.onnx", up(256, (8, 8), strides=[2, 2])(net)), "cortex-m4", **QUICK
    )
    weights = 256 * 3 * 8 * 8
    assert weights < bundle.manifest.flash_bytes < 1.25 * weights


def test_a_convolution_too_long_for_cmsis_nn_is_refused():
    net = Net((1, 1, 70_000))
    with pytest.raises(EdgeCNNError, match="70,000 values"):
        cmsis.adapted(lowered(net, net.Conv("x", net.weight(2, 1, 3))), M4)


def test_a_bundle_runs_in_exactly_its_arena(capfd, pictures):
    given = "--calib", pictures, "--scale", str(1 / 255), "--head", "classifier"
    done = invoke(capfd, "export", mobile_net(), "--target", "cortex-m4", *given)
    assert done.status == 0 and "in tflite-micro" in done.out and "KiB of RAM" in done.out, done.err
    manifest = json.loads(Path("net-cortex-m4/manifest.json").read_bytes())
    file, arena = Path("net-cortex-m4/model.tflite"), manifest["arena_bytes"]
    assert manifest["flash_bytes"] == file.stat().st_size and manifest["tiling"] is None
    assert 48 * 32 * 32 < arena < 74_000  # with no padded copy of that feature map
    runtime.Interpreter.from_file(str(file), arena_size=arena).invoke()
    assert f"#define MODEL_ARENA_BYTES {arena}\n" in file.with_name("model.h").read_text()
    assert len(load(file.parent).predict(pictures / "100.png")) == 5
    for command in (
        ("bench", file.parent),
        ("export", "net.onnx", "--target", "cortex-m4", "--host", "x"),
    ):
        assert "cannot reach a microcontroller" in invoke(capfd, *command).err

    assert registrations(file.parent) == {
        "AddConv2D": "tflite::Register_CONV_2D_INT8()",
        "AddDepthwiseConv2D": "tflite::Register_DEPTHWISE_CONV_2D_INT8()",
        "AddFullyConnected": "tflite::Register_FULLY_CONNECTED_INT8()",
        "AddMean": "",
        "AddPad": "tflite::Register_PAD_INT8()",
        "AddReshape": "",
    }
    assert '/kernels/pad.h"' in file.with_name("resolver.h").read_text()
    Path("dump.c").write_text(
        '#include <stdio.h>\n#include "net-cortex-m4/model_data.c"\nint main(void) { '
        "return (size_t)model_data % 16 || !fwrite(model_data, sizeof model_data, 1, stdout); }"
    )
    subprocess.run([needs.program("cc"), "dump.c"], check=True)
    assert subprocess.check_output("./a.out") == file.read_bytes()


def test_an_operator_that_also_runs_in_another_type_keeps_all_its_kernels():
    net = Net()
    x = net.conv("x", 4)
    looked_up = net.Softplus(net.Add(x, net.conv(x, 4)))  # whose indices are a sum in int32
    calls = registrations(export_model(net.save("net.onnx", looked_up), "cortex-m4", **QUICK).path)
    assert calls["AddAdd"] == "" and "INT8" in calls["AddConv2D"]


def five_by_five_pool(net):
    return net.AveragePool(net.Relu(net.conv("x", 64, 1)), kernel_shape=[5, 5])


@pytest.mark.parametrize(
    "layers, core, used",
    [
        (five_by_five_pool, "m4", 15_572),
        (five_by_five_pool, "m55", 24_772),
        (lambda net: net.dense(net.GlobalMaxPool(net.conv("x", 128, 1)), 900), "m55", 28_340),
        (lambda net: net.conv(net.Relu(net.conv("x", 128, 1)), 2, 7), "m4", 42_340),
        (up(8, (8, 8), strides=[8, 8]), "m4", 48_516),
    ],
)
def test_the_arena_is_a_little_more_than_cmsis_nn_used_on_that_core(layers, core, used):
    """`used` is `arena_used_bytes` in QEMU, with tflite-micro 90b983c2 and CMSIS-NN 4ab83cc3."""
    net, target = Net(), board(base=f"cortex-{core}", frame="10x12")
    manifest = export_model(net.save("net.onnx", layers(net)), target, **QUICK).manifest
    assert used <= manifest.arena_bytes < used + 2048


def assert_room_to_preprocess(bundle, file, frame):
    manifest, (model, offsets) = bundle.manifest, read_outline(bundle.path / file)
    header = (bundle.path / "model.h").read_text()
    start, size = (
        int(re.search(rf"MODEL_INPUT_SCRATCH_{name} (\d+)", header)[1])
        for name in ("OFFSET", "BYTES")
    )
    picture = input_struct(manifest.preprocessing, manifest.input)
    assert size >= _native.preprocess_scratch(picture, *frame) > 0
    [x] = model.inputs
    assert start + size <= offsets[x] or offsets[x] + x.nbytes <= start
    assert start + size < manifest.arena_bytes


def test_the_arena_and_the_check_of_ram_hold_the_preprocessing():
    net = Net((1, 3, 16, 16))
    file = net.save("net.onnx", net.dense("x", 2))
    usual = export_model(file, board(ram="16K"), "usual", **QUICK)
    assert_room_to_preprocess(usual, "model.tflite", (320, 240))
    with pytest.raises(EdgeCNNError, match="1280×720 frame"):
        export_model(file, board(ram="16K", frame="1280x720"), **QUICK)
    large = export_model(file, board(frame="1280 × 720"), "large", **QUICK)
    assert_room_to_preprocess(large, "model.tflite", (1280, 720))
    for frame in ("vga", "0x480", [640, 480]):
        with pytest.raises(EdgeCNNError, match="such as 640x480"):
            find_device(board(frame=frame))


def test_a_detectors_arena_holds_its_decoding_beside_its_output():
    net = Net((1, 3, 32, 32))
    rows = net.Reshape(net.Sigmoid(net.conv("x", 6, 1)), [1, 6, 1024])
    file = net.save("net.onnx", net.Mul(rows, np.float32([[32]] * 4 + [[1]] * 2)))
    bundle = export_model(file, "cortex-m4", **QUICK | {"head": "yolov8", "min_agreement": 0})
    scratch, (model, offsets) = bundle.manifest.scratch, read_outline(bundle.model_files[0])
    end = scratch.output_offset + scratch.output_bytes
    assert scratch.output_bytes > 60 * 1024 and end < bundle.manifest.arena_bytes  # for NMS alone
    for y in model.outputs:
        assert end <= offsets[y] or offsets[y] + y.nbytes <= scratch.output_offset


def test_kernels_are_widened_only_where_ram_needs_it():
    def kernels(bundle):
        program, _ = read_outline(bundle.model_files[0])
        layers = (op for op in program.operators if "CONV" in op.kind)
        return [size for op in layers if (size := op.inputs[1].shape[1]) > 1]

    roomy = export_model(mobile_net(), "cortex-m4", "roomy", **QUICK)
    tight = export_model(mobile_net(), board(ram=roomy.manifest.arena_bytes - 1), "tight", **QUICK)
    assert (kernels(roomy), kernels(tight)) == ([3, 3, 3], [3, 4, 3])
    assert tight.manifest.tiling is None
    assert np.array_equal(roomy.reference()[1], tight.reference()[1])


@pytest.mark.slow
def test_patches_come_only_where_they_must_and_give_the_same_answers(capfd, pictures):
    whole, patched = (
        export_model(mobile_net(), board(ram=ram), ram, calib=pictures, **QUICK)
        for ram in ("1 MiB", "54K")
    )
    assert whole.manifest.tiling is None and 0 < patched.manifest.tiling.extra_macs < 0.3
    assert patched.manifest.arena_bytes <= 54 << 10
    assert np.array_equal(whole.reference()[1], patched.reference()[1])
    assert "% more MACs" in invoke(capfd, "inspect", patched).out


@pytest.mark.slow
def test_what_cannot_fit_fails_before_calibration_with_a_size_that_does(monkeypatch, pictures):
    with monkeypatch.context() as patch:
        patch.setattr("edgecnn.export.pipeline.quantised", None)
        with pytest.raises(EdgeCNNError, match=r"has 1\.0 KiB of flash"):
            export_model(mobile_net(), board(flash="1K"), **QUICK)
        with pytest.raises(EdgeCNNError, match="No input size would fit"):
            export_model(mobile_net(), board(ram="2K"), **QUICK)
        with pytest.raises(EdgeCNNError, match=r"peak at .* in Relu5") as raised:
            export_model(mobile_net(128), board(ram="40K"), **QUICK)
    [side] = re.findall(r"input_shape=1,3,(\d+),\1", str(raised.value))
    assert int(side) >= 32
    assert export_model(mobile_net(int(side)), "mine", **QUICK).manifest.arena_bytes <= 40 << 10


def test_an_operator_that_it_lacks_is_named():
    net = Net()
    file = net.save("net.onnx", *net.TopK(net.dense("x", 9), [3], outputs=2))
    with pytest.raises(EdgeCNNError, match="needs TOPK_V2"):
        export_model(file, "cortex-m7", **QUICK)


def test_sizes_as_people_write_them():
    texts = "256K", "256 kB", "256KiB", "0.25 MiB", "262144", "0x40000", "262144 bytes"
    assert set(map(parse_size, texts)) == {262144}
    for text in ("lots", "0", "-1K", "1,5M", "2 Mbit"):
        with pytest.raises(EdgeCNNError, match="such as 256K"):
            find_device(board(ram=text))
    with pytest.raises(EdgeCNNError, match="for a microcontroller"):
        find_device(board(base="arm", ram="1M"))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["lenet5", "mobilenetv2", "timm:mobilenetv3_small_100"])
def test_vela_places_the_whole_model(capfd, model):
    size = () if model == "lenet5" else ("--input-shape", "1,3,64,64")
    quick = "--weights", "random", "--effort", "fast", "--min-agreement", "0"
    done = invoke(capfd, "export", model, "--target", "ethos-u55", *size, *quick, "-o", "out")
    assert "100% of the operators" in done.out and "Vela's estimate" in done.out, (
        done.out + done.err
    )
    assert "from before Vela is the one that is verified" in done.out
    manifest = json.loads(Path("out/manifest.json").read_bytes())
    assert manifest["npu"]["cycles"] > 1000 and manifest["arena_bytes"] > 1024
    assert manifest["flash_bytes"] == Path("out/model_vela.tflite").stat().st_size
    assert re.findall(r"resolver\.(\w+)\(", Path("out/resolver.h").read_text()) == ["AddEthosU"]


@pytest.mark.slow
@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
def test_the_arena_holds_all_the_memory_that_velas_file_asks_for(npu):
    bundle = export_model(mobile_net(), board(base="ethos-u55", npu=npu, ram="60K"), **QUICK)
    program, offsets = read_outline(bundle.path / "model_vela.tflite")
    on_npu, *on_cpu = program.operators  # this model's last layer may stay in float
    tensors = [*on_npu.inputs[2:], *on_npu.outputs]  # after the commands and the weights
    tensors += [op.output for op in on_cpu]
    assert offsets.keys() >= set(tensors)  # or the interpreter would find further room for one
    assert max(offsets[t] + t.nbytes for t in tensors) + 2048 <= bundle.manifest.arena_bytes
    assert_room_to_preprocess(bundle, "model_vela.tflite", (320, 240))


@pytest.mark.slow
def test_mobilenetv2_at_96_pixels_in_half_the_arena_of_the_vendors_file():
    """litert-torch's file needs the arena that docs/results.md gives."""
    given = {
        "weights": "random",
        "effort": "fast",
        "input_shape": (1, 3, 96, 96),
        "min_agreement": 0,
    }
    manifest = export_model("mobilenetv2", board(ram=621_872 // 2), **given).manifest
    assert manifest.tiling.extra_macs < 0.2


@pytest.mark.parametrize("head", ["classifier", "raw"])
def test_the_example_compiles_against_tflite_micros_headers(head):
    """No package index has them. Name its checkout and those of flatbuffers and gemmlowp."""
    if not (folders := os.environ.get("EDGECNN_TEST_TFLM")):
        pytest.skip("set EDGECNN_TEST_TFLM to folders of headers, joined by colons")
    bundle = export_model(mobile_net(), "cortex-m4", **QUICK | {"head": head}).path
    paths = [f"-isystem{folder}" for folder in (*folders.split(":"), NATIVE / "include")]
    flags = "-mcpu=cortex-m4", "-std=c++17", "-fno-exceptions", "-DTF_LITE_STATIC_MEMORY", "-Werror"
    compiler = needs.program("arm-none-eabi-g++")
    subprocess.run([compiler, *flags, *paths, "-c", bundle / "example.cc"], check=True)
