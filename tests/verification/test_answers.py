"""Exports whose pooled figures once hid wrong answers, and the advice that a failure gives."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke
from onnx_models import Net, run
from PIL import Image

from edgecnn import EdgeCNNError
from edgecnn.export import export_model
from edgecnn.runtime import load


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(folder, pictures):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(f"{folder}/{number}.png")
    return folder


def greys(count=40):
    random = np.random.default_rng(0)
    levels = np.linspace(0, 245, count).astype(int)
    return saved("greys", (np.uint8(random.integers(0, 10, (8, 8, 3)) + x) for x in levels))


def gauge(ending):
    """From the brightness of a picture, which runs from 0 to 1."""
    net = Net((1, 3, 8, 8))
    mean = net.Flatten(net.GlobalAveragePool(net.Conv("x", np.full((1, 3, 1, 1), 1 / 3))))
    return net.save("gauge.onnx", ending(net, mean))


GAUGES = {
    "bias": lambda net, x: net.Gemm(x, np.array([[8.0]]), np.array([1000.0])),
    "negative": lambda net, x: net.Gemm(x, np.array([[8.0]]), np.array([-1000.0])),
    "several": lambda net, x: net.Gemm(x, np.array([[8, 900, 5.0]]), np.array([1000, 0, 60.0])),
    "relu": lambda net, x: net.Relu(net.Gemm(x, np.array([[8.0]]), np.array([1000.0]))),
    "sigmoid": lambda net, x: net.Add(net.Mul(net.Sigmoid(net.Mul(x, 3.0)), 16.0), 1000.0),
}


@pytest.mark.parametrize(
    ("name", "target"),
    [*((name, "arm") for name in GAUGES), ("bias", "cortex-m4"), ("bias", "intel")],
)
def test_an_output_far_from_zero_keeps_its_levels(name, target):
    file = gauge(GAUGES[name])
    bundle = export_model(file, target, calib=greys(), effort="fast")
    pictures = np.linspace(0.05, 0.95, 50, dtype=np.float32).reshape(-1, 1, 1, 1) * np.ones(
        (3, 8, 8), "f4"
    )
    want = np.concatenate([run(file, x[None])[0] for x in pictures])
    error = np.abs(load(bundle).infer(pictures)[0] - want).max(0)
    assert (error < np.ptp(want, axis=0) / 80).all()
    assert all(27 < check.snr_db < 40 for check in bundle.manifest.verification.outputs)


def test_an_offset_is_no_signal_in_fp16():
    file = gauge(lambda net, x: net.Gemm(x, np.array([[8.0]]), np.array([12_002.0])))
    with pytest.raises(EdgeCNNError, match=r"lost in noise.*\n.*use `precision=fp32`"):
        export_model(file, "intel-gpu", precision="fp16", calib=greys())


def test_a_scene_that_never_moves_is_no_offset():
    random, net = np.random.default_rng(0), Net((1, 3, 8, 8))
    still = random.integers(0, 250, (8, 8, 3))
    frames = saved(
        "still", (np.uint8(still + random.integers(0, 3, still.shape)) for _ in range(20))
    )
    file = net.save("net.onnx", net.dense(net.Relu(net.conv("x", 4)), 8))
    manifest = export_model(file, "arm", calib=frames, effort="fast").manifest
    assert manifest.outputs[0].dtype == "int8" and manifest.verification.outputs[0].snr_db > 30


def thermal(head, count=60, every=1):
    """Class 1 is a furnace, and class 2 a spot that is warm by less than one step of the input."""
    random = np.random.default_rng(0)

    def frame(number):
        pixels = random.normal(7900, 2, (128, 128))
        if head == "segmentation" or number % 2:
            pixels[random.integers(48, 88) :] = random.integers(28_000, 32_000)
        if not number % every:
            pixels[2, 2 * random.integers(60)] += 40
        return np.uint16(pixels)

    net = Net((1, 1, 128, 128))
    x = net.Clip(
        net.Conv("x", np.reshape([0.2, 100], (2, 1, 1, 1)), np.array([-3.0, -2])), 0.0, 6.0
    )
    if head == "classifier":
        x = net.MaxPool(x, kernel_shape=[128, 128])
    y = net.Conv(x, np.reshape([[0, 0], [2, 0], [-2, 2.0]], (3, 2, 1, 1)), np.array([0, -6.0, -6]))
    file = net.save("thermal.onnx", net.Flatten(y) if head == "classifier" else y)
    Path("names.txt").write_text("floor\nfurnace\nspot\n")
    calib = saved("frames", map(frame, range(count)))
    units = "--scale 1 --mean 7900 --std 400"
    return f"export {file} -o out --head {head} --labels names.txt --calib {calib} {units}"


@pytest.mark.parametrize(("head", "every"), [("segmentation", 1), ("classifier", 20)])
def test_a_small_or_rare_class_is_judged_on_its_own(capfd, head, every):
    result = invoke(
        capfd, *thermal(head, every=every).split(), "--target", "arm", "--effort", "fast"
    )
    assert result.status == 1 and not Path("out").exists()
    assert re.search(r"The class 'spot' keeps only ([01]% of the|0 of 3) answers", result.err)


def advice_in(text):
    """Each piece, as the words that it adds to a command."""
    advice = text[text.index("To lessen it") :]
    return [
        shlex.split(x)
        for x in re.findall(r"--(?:effort|precision|min-agreement) [\w.]*\w|--allow-float", advice)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "pieces"),
    [("arm", 3), ("intel", 3), ("jetson --precision int8", 3), ("cortex-m4", 2)],
)
def test_each_piece_of_advice_can_be_followed_and_works(capfd, target, pieces):
    usual = [*thermal("classifier", 110, 10).split(), "--target", *target.split()]
    usual += ["--precision", "int8"]  # or a timing would have a say
    advice = advice_in(invoke(capfd, *usual).err)
    assert len(advice) == pieces
    for words in advice:
        result = invoke(capfd, *usual, *words, "--json")
        assert result.status == 0, (words, result.err)
        kept = result.json["verification"]["top1_agreement"] == 1
        assert kept == (words[0] != "--min-agreement")


@pytest.mark.slow
def test_float_layers_mend_the_agreement_even_where_the_accuracy_holds(capfd):
    usual = [*thermal("classifier", 60, 10).split(), "--target", "arm"]
    saved("data/furnace", [np.asarray(Image.open(f"frames/{n}.png")) for n in (1, 3, 5)])
    usual += ["--eval", "data", "--max-drop", 1]
    assert "add --allow-float" in invoke(capfd, *usual).err
    manifest = invoke(capfd, *usual, "--allow-float", "--json").json
    assert manifest["calibration"]["mixed_precision"]["int8_score"] == 1
    assert manifest["verification"]["top1_agreement"] == 1


def test_a_raw_head_is_not_advised_to_use_labelled_images(capfd):
    net = Net((1, 3, 8, 8))
    x = net.Conv("x", net.weight(4, 3, 1, 1), np.full(4, 200.0))
    file = net.save(
        "net.onnx", net.Conv(net.Abs(x), np.eye(4).reshape(4, 4, 1, 1), np.full(4, -200.0))
    )
    result = invoke(
        capfd, "export", file, "--target", "arm", "--calib", greys(), "--effort", "fast"
    )
    assert result.status == 0 and "is noisy" in result.err and "which is poor" in result.out
    assert "--eval" not in result.err and "--precision fp32" in result.err


@pytest.mark.parametrize(
    ("images", "said"), [(5, "for 5 of 5 answers"), (40, "for 100% of the answers")]
)
def test_a_few_images_give_a_count_and_no_percentage(capfd, images, said):
    file = gauge(
        lambda net, x: net.Softmax(net.Gemm(x, np.array([[9, -9.0]]), np.array([-4, 4.0])))
    )
    usual = ("export", file, "--target", "arm", "--calib", greys(images), "--effort", "fast")
    result = invoke(capfd, *usual)
    assert said in result.out and ("%" in result.out + result.err) == (images > 5)
    assert re.search(r"dB SQNR, which is (good|excellent)", result.out)
