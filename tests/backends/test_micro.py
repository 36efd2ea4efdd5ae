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
from onnx_models import Net
from tflite_micro import runtime

from edgecnn import EdgeCNNError
from edgecnn.backends.micro import MicroBackend, tiles
from edgecnn.backends.micro.order import reordered
from edgecnn.backends.micro.plan import MemoryPlan
from edgecnn.backends.tflite.lowering import Lowering, Style
from edgecnn.board.spec import Precision
from edgecnn.calibration.calibrate import Calibrator
from edgecnn.calibration.effort import EFFORTS
from edgecnn.core.sizes import parse_size
from edgecnn.devices import find_device
from edgecnn.export import export_model
from edgecnn.export.convert import convert
from edgecnn.export.source import open_source
from edgecnn.runtime import load

NATIVE = Path(__file__).parents[2] / "native"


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


def random_net(seed):
    rng = np.random.default_rng(seed)
    net = Net((1, 3, *rng.integers(40, 56, 2).tolist()), seed=seed)
    x = net.conv("x", 4)
    for _ in range(4):
        kernel, stride = int(rng.choice([1, 2, 3, 5])), int(rng.choice([1, 1, 2]))
        window = {"strides": [stride] * 2, "pads": rng.integers(0, kernel // 2 + 1, 4).tolist()}
        match rng.integers(6):
            case 0:
                x = net.conv(x, 4, kernel, **window)
            case 1:
                x = net.conv(x, 4, kernel, group=4, **window)
            case 2:
                x = net.MaxPool(net.Relu(x), kernel_shape=[kernel] * 2, **window)
            case 3:
                x = net.Add(
                    x, net.conv(net.Mul(x, net.Sigmoid(x)), 4, dilations=[2, 2], pads=[2] * 4)
                )
            case 4:
                parts = net.Tanh(net.conv(x, 2, 5)), net.conv(net.conv(x, 6, 1), 2)
                x = net.Concat(*parts, axis=1)
            case 5:
                x = net.Sub(net.Reshape(net.Flatten(x), net.shape(x)), net.HardSwish(x))
    return net.save("net.onnx", net.conv(x, 3, 1))


def lowered(file, style=MicroBackend.style):
    backend = MicroBackend(find_device("cortex-m4"), Precision.INT8)
    graph, _ = convert(open_source(str(file), None), backend)
    images = np.random.default_rng(0).normal(size=(2, *graph.shapes["x"])).astype(np.float32)
    calibrator = Calibrator(backend.form(graph), list(images), EFFORTS["fast"], list)
    lowering = Lowering(calibrator.form.graph, calibrator.quantise(), (), style)
    lowering.run()
    return lowering.file


def outputs(file, planned):
    file = file.compacted()
    offsets, _ = MemoryPlan(file, joins=planned is True).offsets()
    plan = {"OfflineMemoryAllocation": np.int32([1, 1, len(offsets), *offsets])}
    file.save(Path("model.tflite"), plan if planned else None)
    interpreter = runtime.Interpreter.from_file("model.tflite", arena_size=1 << 22)
    shape = file.shape(file.graph.inputs[0])
    interpreter.set_input(np.random.default_rng(1).integers(-128, 128, shape, np.int8), 0)
    interpreter.invoke()
    return interpreter.get_output(0).copy()


@pytest.mark.parametrize("seed", range(int(os.environ.get("EDGECNN_TEST_GRAPHS", 10))))
def test_no_order_plan_or_tiling_changes_a_bit(seed):
    expected = outputs(lowered(random_net(seed), Style()), planned=False)
    file = reordered(lowered("net.onnx"))
    assert len(np.unique(expected)) > 10 and np.array_equal(outputs(file, planned=True), expected)
    cuts = list(tiles.cuts(file))
    for cut, count, plan in ((cuts[len(cuts) // 2], 3, "apart"), (cuts[-1], 2, True)):
        assert np.array_equal(outputs(tiles.tiled(file, cut, count), plan), expected)


def test_branches_run_in_the_order_that_needs_least():
    net = Net((1, 3, 16, 16))
    wide = [net.conv("x", 64, 1) for _ in range(4)]
    file = lowered(net.save("net.onnx", net.Concat(*(net.conv(x, 1) for x in wide), axis=1)))
    assert max(MemoryPlan(file).profile) > 4 * 64 * 256
    assert MemoryPlan(reordered(file)).offsets()[1] <= (64 + 3 + 4) * 256


def test_a_bundle_runs_in_exactly_its_arena(capfd, pictures):
    run = invoke(capfd, "export", mobile_net(), "--target", "cortex-m4", "--calib", pictures)
    assert run.status == 0 and "in tflite-micro" in run.out and "KiB of RAM" in run.out, run.err
    manifest = json.loads(Path("net-cortex-m4/manifest.json").read_bytes())
    file, arena = Path("net-cortex-m4/model.tflite"), manifest["arena_bytes"]
    assert manifest["flash_bytes"] == file.stat().st_size and manifest["tiling"] is None
    assert "PAD" not in {operator["name"] for operator in manifest["operators"]}
    assert 48 * 32 * 32 < arena < 68_000
    runtime.Interpreter.from_file(str(file), arena_size=arena).invoke()
    assert f"#define MODEL_ARENA_BYTES {arena}\n" in file.with_name("model.h").read_text()
    assert len(load(file.parent).predict(pictures / "100.png")) == 5
    for command in (
        ("bench", file.parent),
        ("export", "net.onnx", "--target", "cortex-m4", "--host", "x"),
    ):
        assert "cannot reach a microcontroller" in invoke(capfd, *command).err

    calls = re.findall(r"resolver\.(\w+)\(\)", file.with_name("resolver.h").read_text())
    assert calls == [
        "AddConv2D",
        "AddDepthwiseConv2D",
        "AddFullyConnected",
        "AddMean",
        "AddReshape",
    ]
    Path("dump.c").write_text(
        '#include <stdio.h>\n#include "net-cortex-m4/model_data.c"\nint main(void) { '
        "return (size_t)model_data % 16 || !fwrite(model_data, sizeof model_data, 1, stdout); }"
    )
    subprocess.run([needs.program("cc"), "dump.c"], check=True)
    assert subprocess.check_output("./a.out") == file.read_bytes()


def test_tiles_come_only_where_they_must_and_give_the_same_answers(capfd, pictures):
    whole, tiled = (
        export_model(mobile_net(), board(ram=ram), ram, calib=pictures, effort="fast")
        for ram in ("1 MiB", "54K")
    )
    assert whole.manifest.tiling is None and 0 < tiled.manifest.tiling.extra_macs < 0.3
    assert tiled.manifest.arena_bytes <= 54 << 10
    assert np.array_equal(whole.reference()[1], tiled.reference()[1])
    assert "% more MACs" in invoke(capfd, "inspect", tiled).out


def test_what_cannot_fit_fails_before_calibration_with_a_size_that_does(monkeypatch, pictures):
    with monkeypatch.context() as patch:
        patch.setattr("edgecnn.export.pipeline.split_images", None)
        with pytest.raises(EdgeCNNError, match=r"has 1\.0 KiB of flash"):
            export_model(mobile_net(), board(flash="1K"))
        with pytest.raises(EdgeCNNError, match="No input size would fit"):
            export_model(mobile_net(), board(ram="2K"))
        with pytest.raises(EdgeCNNError, match=r"peak at .* in Relu5") as raised:
            export_model(mobile_net(128), board(ram="40K"))
    [side] = re.findall(r"input_shape=1,3,(\d+),\1", str(raised.value))
    assert int(side) >= 32
    assert (
        export_model(mobile_net(int(side)), "mine", effort="fast").manifest.arena_bytes <= 40 << 10
    )


def test_an_operator_that_it_lacks_is_named():
    net = Net()
    file = net.save("net.onnx", *net.TopK(net.dense("x", 9), [3], outputs=2))
    with pytest.raises(EdgeCNNError, match="needs TOPK_V2"):
        export_model(file, "cortex-m7", head="raw")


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
    size = ("--input-shape", "1,3,64,64") * (model != "lenet5")
    quick = "--weights", "random", "--effort", "fast", "--min-agreement", "0"
    run = invoke(capfd, "export", model, "--target", "ethos-u55", *size, *quick, "-o", "out")
    assert "100% of the operators" in run.out and "Vela's estimate" in run.out, run.out + run.err
    assert "from before Vela is the one that is verified" in run.out
    manifest = json.loads(Path("out/manifest.json").read_bytes())
    assert manifest["npu"]["cycles"] > 1000 and manifest["arena_bytes"] > 1024
    assert manifest["flash_bytes"] == Path("out/model_vela.tflite").stat().st_size
    assert re.findall(r"resolver\.(\w+)\(", Path("out/resolver.h").read_text()) == ["AddEthosU"]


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
    bundle = export_model(mobile_net(), "cortex-m4", effort="fast", head=head).path
    paths = [f"-isystem{folder}" for folder in (*folders.split(":"), NATIVE / "include")]
    flags = "-mcpu=cortex-m4", "-std=c++17", "-fno-exceptions", "-DTF_LITE_STATIC_MEMORY", "-Werror"
    compiler = needs.program("arm-none-eabi-g++")
    subprocess.run([compiler, *flags, *paths, "-c", bundle / "example.cc"], check=True)
