import csv
import math
from dataclasses import replace

import boards
import numpy as np
import onnx
import pytest
from cli_runner import invoke
from onnx_models import Net, small_classifier

from edgecnn.benchmark.depthwise import blocks, exports, verdicts
from edgecnn.benchmark.depthwise.blocks import EXTRA_BLOCKS, KINDS, Block, build, stacks
from edgecnn.benchmark.depthwise.study import make_row
from edgecnn.benchmark.depthwise.verdicts import advice, verdict
from edgecnn.benchmark.statistics import Estimate
from edgecnn.board.engine import open_engine
from edgecnn.board.spec import Precision
from edgecnn.board.timing import WarmUp, interleave
from edgecnn.devices import find_device
from edgecnn.graph.execute import Executor

SQUARE = Block("a", 16, 16, 12, 12)
NARROWING = Block("b", 24, 8, 11, 14, False, (5, 5), (2, 2), (2, 2, 2, 2))
QUICK = ("--duration", 0.02, "--threads", 1)


def macs(graph):
    return sum(graph.macs(node) for node in graph.nodes if node.weighted)


def fake_row(block, costs, overhead=1.0, noise=0.0):
    """Time the block's stacks on a clock that each moves by its overhead and its blocks' costs."""
    now, random = [0.0], np.random.default_rng(0)
    models = list(dict.fromkeys(stack for kind in KINDS for stack in stacks(block, kind)))

    def model(stack):
        def call():
            ms = overhead + stack.depth * dict(zip(KINDS, costs, strict=True)).get(stack.kind, 0)
            now[0] += ms / 1e3 * math.exp(random.normal(0, noise))

        return call

    warm_ups = [WarmUp(3, True, 0.001)] * len(models)
    times = interleave(list(map(model, models)), warm_ups, 0.5, clock=lambda: now[0])
    rounds = [[np.array(part) * 1e3 for part in own] for own in times]
    return make_row(block, 1, dict(zip(models, rounds, strict=True)), None, "intel")


@pytest.mark.parametrize("block", [SQUARE, NARROWING])
def test_the_stacks_differ_by_whole_blocks_in_the_predicted_ratio(block):
    graphs = {kind: list(map(build, stacks(block, kind))) for kind in KINDS}
    own = {
        kind: [
            sum(g.macs(n) for n in g.nodes if n.weighted and n.layer.startswith(kind)) for g in pair
        ]
        for kind, pair in graphs.items()
    }
    dense, separable, depthwise = ((long - short) / EXTRA_BLOCKS for short, long in own.values())
    assert dense == {SQUARE: 16 * 16 * 9 * 12 * 12, NARROWING: 24 * 8 * 25 * 6 * 7}[block]
    assert dense / separable == pytest.approx(block.predicted)
    assert depthwise / separable == pytest.approx(block.depthwise_mac_share)
    for kind, (short, long) in graphs.items():
        rest = [[n.op for n in g.nodes if not n.layer.startswith(kind)] for g in (short, long)]
        assert rest[0] == rest[1]


@pytest.mark.parametrize("block", [SQUARE, NARROWING])
def test_overhead_does_not_pass_for_the_convolutions_cost(block):
    row = fake_row(block, (7.3, 1, 0.4), overhead=1.6)  # one block alone would show 3.4
    assert (row.measured, *row.interval) == pytest.approx([7.3] * 3)
    assert (row.dense_ms, row.separable_ms, row.depthwise_time_share) == pytest.approx(
        (7.3, 1, 0.4)
    )


@pytest.mark.parametrize(
    ("dense", "expected", "sentence"),
    [
        (5.5, "shows up", "close to what their MACs predict: use them."),
        (2.5, "partly", "by their time and not by their MACs."),
        (1, "no gain", "do not pay"),
        (0.5, "slower", "do not pay"),
    ],
)
def test_verdicts_and_advice(dense, expected, sentence):
    row = fake_row(SQUARE, (dense, 1, 0.5), overhead=1, noise=0.02)
    assert row.predicted == pytest.approx(1 / (1 / 16 + 1 / 9))
    assert row.verdict == expected and row.interval[0] < dense < row.interval[1]
    assert advice([row], "a board").startswith("On a board,") and sentence in advice([row], "")


def test_a_cost_lost_in_the_noise_is_inconclusive():
    row = fake_row(SQUARE, (0.5, 0.05, 0.02), overhead=20, noise=0.1)
    assert row.verdict == "inconclusive" and row.interval[1] is None
    assert "varied too much" in advice([row], "a board")


def test_mixed_advice_names_the_shapes_to_keep_dense():
    rows = [fake_row(SQUARE, (5, 1, 0.5)), fake_row(NARROWING, (0.7, 1, 0.5))]
    assert advice(rows, "").endswith("24→8 at 11×14, kernel 5×5, stride 2: keep those dense.")


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        ((6.2, 6.0, 6.5), "shows up"),  # narrow, across the line at 6.0
        ((6.2, 4.0, 8.0), "inconclusive"),
        ((3.0, 1.5, 5.0), "partly"),  # wide, but all of it in one band
        ((1.15, 0.98, 1.2), "inconclusive"),
        ((0.89, 0.85, 1.01), "inconclusive"),
        ((0.0, 0.0, 0.0), "inconclusive"),
    ],
)
def test_a_verdict_needs_its_interval(estimate, expected):
    assert verdict(Estimate(*estimate), 8.5) == expected


def mobile(path):
    """Two alike blocks, a gated one with a stride, and two depthwise layers that are no block."""
    net = Net((1, 3, 16, 16))
    x = net.Relu(net.conv("x", 16))
    for _ in range(2):
        x = net.Add(net.conv(net.Relu(net.conv(x, 16, group=16)), 16, 1), x)
    x = net.Relu(net.conv(x, 16, 5, group=16, strides=[2, 2]))
    gate = net.Sigmoid(net.conv(net.Relu(net.conv(net.GlobalAveragePool(x), 4, 1)), 16, 1))
    x = net.conv(net.Mul(x, gate), 24, 1)
    shared = net.conv(x, 24, group=24)
    x = net.Add(net.conv(shared, 24, 1), shared)
    return net.save(path, net.dense(net.conv(x, 24, group=24), 10))


def test_a_models_own_blocks_and_its_dense_twin(tmp_path):
    pair = exports.read_pair(str(mobile(tmp_path / "mobile.onnx")), None)
    gated = Block("", 16, 24, 16, 16, True, (5, 5), (2, 2), (2, 2, 2, 2))
    assert pair.blocks == {Block("", 16, 16, 16, 16): 2, gated: 1}
    saved = 2 * 256 * (16 * 16 * 9 - 16 * 9 - 16 * 16) + 64 * (16 * 24 * 25 - 16 * 25 - 16 * 24)
    assert macs(pair.dense) - macs(pair.separable) == saved
    assert sum(node.op == "Sigmoid" for node in pair.dense.nodes) == 1
    image = np.random.default_rng(0).normal(size=(1, 3, 16, 16)).astype(np.float32)
    (twin,), (model,) = Executor(pair.dense)(image), Executor(pair.separable)(image)
    assert twin.shape == model.shape and 0.2 < twin.std() / model.std() < 5


@pytest.mark.parametrize("block", [SQUARE, NARROWING])
def test_every_convolution_of_a_stack_really_runs_in_int8(tmp_path, block):
    for target in ("intel", "arm"):
        stack = stacks(block, "separable")[1]
        bundle = exports.export_stack(stack, find_device(target), Precision.INT8, tmp_path)
        assert open_engine(bundle, 1).observed().precision == "int8"
        kinds = [layer.kind for layer in bundle.manifest.layers if "separable" in layer.name]
        assert kinds == ["DepthwiseConv", "Conv"] * stack.depth


def test_stacks_export_for_a_jetson(tmp_path):
    stack = stacks(NARROWING, "dense")[1]
    bundle = exports.export_stack(stack, find_device("jetson-nano"), Precision.FP16, tmp_path)
    assert onnx.load(bundle.model_files[0]).opset_import[0].version == 13
    assert not bundle.manifest.fp32_layers


@pytest.mark.slow
def test_the_command_for_two_targets(capfd, monkeypatch, tmp_path):
    monkeypatch.setattr(blocks, "TYPICAL", (replace(SQUARE, layer="=typical"),))
    monkeypatch.chdir(tmp_path)
    targets = ("--target", "intel", "--target", "arm")
    run = invoke(capfd, "depthwise", *targets, *QUICK, "--json", "-o", "a.csv", "-o", "a.json")
    rows, studies = run.json["rows"], run.json["studies"]
    assert [row["target"] for row in rows] == ["intel", "arm"]
    assert all({"predicted", "measured", "interval", "verdict"} <= row.keys() for row in rows)
    assert [study["runtime"]["precision"] for study in studies] == ["int8", "int8"]
    assert studies[0]["advice"].startswith(f"On {studies[0]['machine']['cpu']} with openvino")
    assert "timing only" not in run.err
    lines = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [(line["layer"], line["predicted"]) for line in lines] == [("'=typical", "5.76")] * 2
    assert invoke(capfd, "report", "a.json").status == 0
    assert studies[1]["advice"] in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_the_command_for_a_model_on_a_board(capfd, lab, tmp_path):
    pi = lab.add("pi", boards.old_python())
    model = mobile(tmp_path / "mobile.onnx")
    run = invoke(capfd, "depthwise", model, "--target", "arm", "--host", "pi", *QUICK)
    assert run.status == 0, run.err
    assert "tflite-runtime 2.14.0" in run.out and "and 1 more" in run.out
    assert "16→24 at 16×16, kernel 5×5, stride 2" in run.out and "All of mobile takes" in run.out
    assert run.out.splitlines()[-1].startswith("On ")
    assert not list(pi.store.glob("**/*.tflite"))


def test_what_cannot_be_studied_is_said_before_any_export(capfd, lab, tmp_path, monkeypatch):
    monkeypatch.delattr("edgecnn.benchmark.synthetic.run_export")
    lab.add("pi", boards.old_python())
    run = invoke(capfd, "depthwise", "--target", "jetson", "--host", "pi")
    assert run.status == 1 and "never for its speed" in run.err
    run = invoke(capfd, "depthwise", small_classifier(tmp_path / "dense.onnx"), "--target", "arm")
    assert run.status == 1 and "no depthwise convolution" in run.err
    assert invoke(capfd, "depthwise", "--target", "arm", "--precision", "fp16").status == 2
    assert "Did you mean 'intel'" in invoke(capfd, "depthwise", "--target", "intl").err


@pytest.mark.parametrize(
    ("block", "slowdown", "expected"),
    [
        (Block("", 512, 512, 14, 14), 1.3, "arithmetic"),
        (Block("", 32, 32, 112, 112), 1.3, "memory"),
        (Block("", 16, 16, 4, 4), 1.3, "overhead"),
        (Block("", 512, 512, 14, 14), 3, "overhead"),
    ],
)
def test_what_bounds_a_block(block, slowdown, expected):
    """On a device of 200 GMAC/s and 10 GB/s."""
    macs, values = 128 * 128 * 9 * 28 * 28, 64 * (2 * 112 * 112 + 3)
    peaks = verdicts.peaks_from([macs / 200e6, values / 10e6, 0.004], 1)
    assert (peaks.gmacs_per_s, peaks.gb_per_s) == pytest.approx((200, 10))
    floors = verdicts.floors_ms(block, peaks, 1)
    assert verdicts.bound(slowdown * max(*floors, 0.004), *floors, peaks) == expected
