"""Whole exports of the models that once passed while they were wrong."""

from dataclasses import replace

import numpy as np
import pytest
from cli_runner import invoke
from onnx_models import Net, run
from pictures import picture_folder
from published import export_published

from edgecnn import EdgeCNNError
from edgecnn.board.engine import open_engine
from edgecnn.calibration.images import ImageSets, split_images
from edgecnn.data.generated import generated_image
from edgecnn.export import export_model
from edgecnn.frontend.onnx_file import onnx_source
from edgecnn.passes import each_node
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess
from edgecnn.verification.evidence import Reference


@pytest.fixture
def export(tmp_path):
    pictures = picture_folder(tmp_path / "pictures", 40, (16, 16))

    def export(net, *outputs, target="arm", **options):
        file = net.save(tmp_path / "net.onnx", *outputs)
        options = {"calib": pictures, "effort": "fast", "std": [1], **options}
        return export_model(file, target, tmp_path / "out", **options)

    return export


def stem():
    net = Net((1, 3, 16, 16))
    return net, net.Relu(net.conv("x", 8, strides=[2, 2], name="stem"))


def errors(bundle):
    """On a picture that the export has not seen."""
    image = preprocess(generated_image(999, 16, 16), bundle.manifest.preprocessing)
    return np.abs(load(bundle).infer(image)[0] - run(bundle.path.with_name("net.onnx"), image)[0])


def checked(bundle):
    return [check.name.partition("[")[2] for check in bundle.manifest.verification.outputs]


@pytest.mark.parametrize("points", [2, 17, 68])
def test_a_pose_head_keeps_its_scores_and_visibilities(export, points):
    net, x = stem()

    def rows(channels, *shape):
        return net.Reshape(net.conv(x, channels, 1), np.array([1, *shape, 64]))

    xy, seen = net.Split(rows(3 * points, points, 3), np.array([2, 1]), axis=2, outputs=2)
    keys = net.Concat(net.Mul(xy, 200.0), net.Sigmoid(seen), axis=2)
    keys = net.Reshape(keys, np.array([1, -1, 64]))
    fields = (net.Mul(rows(4, 4), 200.0), net.Sigmoid(rows(1, 1)), keys)
    bundle = export(net, net.Concat(*fields, axis=1))
    error = errors(bundle)[0]
    assert max(error[4].max(), error[7::3].max()) < 0.012
    assert len(checked(bundle)) == 4
    if points > 2:
        assert checked(bundle)[-1] == f":, 4:{5 + 3 * points}:3][:, 1:{1 + points}]"


@pytest.mark.parametrize("made", ["joined", "scaled", "by one layer"])
def test_a_box_with_a_confidence_is_no_classifier(export, made):
    net, x = stem()
    sizes = np.array([[300, 300, 200, 200, 1.0]])
    if made == "joined":
        y = net.Concat(net.Mul(net.dense(x, 4), 300.0), net.Sigmoid(net.dense(x, 1)), axis=1)
    elif made == "scaled":
        y = net.Mul(net.Sigmoid(net.dense(x, 5)), sizes)
    else:
        y = net.Gemm(net.Flatten(x), net.weight(5, 512).T * sizes / 8, sizes[0] / 2)
    bundle = export(net, y)
    assert (bundle.manifest.head.kind, checked(bundle)) == ("raw", [":, 0:4]", ":, 4:5]"])
    assert errors(bundle)[0, 4] < 0.01


def test_scores_get_a_field_even_beside_values_a_few_times_larger(export):
    net, x = stem()
    boxes = net.Mul(net.Tanh(net.Mul(net.conv(x, 4), 9.0)), 7.0)
    bundle = export(net, net.Concat(net.Sigmoid(net.conv(x, 1)), boxes, axis=1))
    assert errors(bundle)[0, 0].max() < 0.01


def test_a_face_column_is_apart_from_the_background(export):
    net, x = stem()
    logits = net.Conv(x, net.weight(4, 8, 1, 1), np.array([3.0, -3, 3, -3]))
    anchors = net.Reshape(net.Transpose(logits, perm=[0, 2, 3, 1]), np.array([1, -1, 2]))
    assert checked(export(net, net.Softmax(anchors))) == [":, :, 0:1]", ":, :, 1:2]"]


@pytest.mark.parametrize("target", ["arm", "intel"])
def test_faint_maps_are_apart_from_strong_ones(export, target):
    net, x = stem()
    weight = (1 + net.weight(9, 8, 1, 1) / 2) * np.repeat([0.01, 1], [3, 6])[:, None, None, None]
    assert checked(export(net, net.Conv(x, weight), target=target)) == [":, 0:3]", ":, 3:9]"]


def test_faint_positive_values_are_not_taken_for_scores_that_could_reach_one(export):
    net, x = stem()
    weight = np.concatenate([abs(net.weight(2, 8, 1, 1)), net.weight(2, 8, 1, 1)]) / 100
    bundle = export(net, net.Conv(x, weight))
    assert len(bundle.manifest.outputs) == 1
    assert min(check.snr_db for check in bundle.manifest.verification.outputs) > 30


def test_a_faulty_rewrite_of_a_small_field_is_caught(export, monkeypatch):
    def drop_sigmoid(b, node):
        return node.inputs[0] if node.op == "Sigmoid" else None

    net, x = stem()
    y = net.Concat(net.Mul(net.conv(x, 4), 1000.0), net.Sigmoid(net.conv(x, 1)), axis=1, name="all")
    monkeypatch.setattr("edgecnn.export.convert.COMMON_PASSES", [each_node(drop_sigmoid)])
    with pytest.raises(EdgeCNNError, match=r"\[:, 4:5\]', which 'all' makes.*before any rounding"):
        export(net, y, target="onnx")


def overflowing(gain):
    net, x = stem()
    large = net.Relu(net.Conv(x, net.weight(8, 8, 1, 1) * 1000, name="large"))
    larger = net.Conv(large, net.weight(8, 8, 1, 1) * gain, name="larger")
    return net, net.Tanh(net.conv(net.Div(net.Abs(larger), gain * 1000.0), 4))


@pytest.mark.parametrize(
    ("target", "precision"), [("intel-gpu", "fp16"), ("intel-npu", "fp16"), ("intel-gpu", "int8")]
)
def test_an_overflow_that_the_cpu_would_hide_fails(export, target, precision):
    with pytest.raises(EdgeCNNError, match="fp16 cannot hold the values in 'larger'"):
        export(*overflowing(1000), target=target, precision=precision)


@pytest.mark.parametrize("target", ["intel", "jetson"])
def test_targets_that_compute_those_layers_in_fp32_take_the_same_model(export, target):
    verification = export(*overflowing(1000), target=target, precision="fp16").manifest.verification
    assert min(verification.outputs[0].snr_db, verification.outputs[0].simulated_snr_db) > 55


def test_values_near_an_overflow_warn(export):
    [warning] = export(*overflowing(20), target="intel-gpu").manifest.verification.warnings
    assert "'larger', 'Abs5_0' are at or near the limit of fp16" in warning


def under_threshold():
    """int8 cannot hold small values on top of a large one."""
    net, x = stem()
    x = net.Conv(x, net.weight(8, 8, 1, 1), np.full(8, 3000.0), name="fragile")
    x = net.Conv(net.Abs(x), np.eye(8).reshape(8, 8, 1, 1), np.full(8, -3000.0))
    x = net.Add(x, net.conv("x", 8, strides=[2, 2]))
    return net, net.dense(x, 10)


@pytest.mark.parametrize("images", [0, 1, 5, 40])
def test_a_model_lost_in_noise_never_exports(export, images, tmp_path):
    calib = picture_folder(tmp_path / "few", images, (16, 16)) if images else None
    with pytest.raises(EdgeCNNError, match=r"lost in noise.*\n.*most in .*'fragile'"):
        export(*under_threshold(), calib=calib, min_agreement=0)


def test_min_agreement_on_the_command_line(capfd, tmp_path):
    net, x = stem()
    twins = net.weight(1, 512) + net.weight(2, 512) / 1000
    weight = np.concatenate([twins, -twins])
    file = net.save(tmp_path / "net.onnx", net.Gemm(net.Flatten(x), weight, transB=1))
    pictures = picture_folder(tmp_path / "pictures", 60, (16, 16))
    usual = ("export", file, "--target", "arm", "--calib", pictures, "-o", tmp_path / "out")
    usual += ("--effort", "fast", "--head", "classifier")
    failed = invoke(capfd, *usual, "--min-agreement", 0.95)
    assert (
        failed.status,
        "To accept it, give --min-agreement" in " ".join(failed.err.split()),
    ) == (1, True)
    accepted = invoke(capfd, *usual, "--min-agreement", 0.1)
    assert (accepted.status, "Measure the cost with --eval" in accepted.err) == (0, True)
    assert invoke(capfd, *usual, "--min-agreement", 75).status == 2


def test_a_source_that_opens_with_other_weights_gives_no_more_evidence(export):
    net, x = stem()
    bundle = export(net, net.dense(x, 4), target="onnx")
    source = onnx_source(bundle.path.with_name("net.onnx"), None)
    other = replace(source, run=lambda image: [-source.run(image)[0]])
    some = split_images(None, source.inputs, bundle.manifest.preprocessing, 19).calibration
    images, engine = ImageSets(some[16:], some[:16], ""), open_engine(bundle)
    known = [np.stack(source.run(some[0]))]
    assert len(list(Reference(images, known, lambda: source).more(engine))) == 3
    assert not list(Reference(images, known, lambda: other).more(engine))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "parts"),
    [
        ("ppocr_v4_det", "jetson", [""]),
        ("openseeface_landmarks", "intel", [":, 0:66]", ":, 66:198]"]),
        ("ultraface_rfb320", "arm", [":, :, 0:1]", ":, :, 1:2]", ""]),
    ],
)
def test_real_models_export_on_photos_that_hold_little_for_them(name, target, parts, tmp_path):
    bundle, _ = export_published(name, target, tmp_path, 20, effort="fast")
    assert checked(bundle) == parts
