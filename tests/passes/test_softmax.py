"""Softmax over long rows, in the written TFLite file."""

import boards
import numpy as np
import pytest
from onnx_models import Net, run, snr
from pictures import picture_folder

from edgecnn.core.images import read_image
from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess

SIDE = 32
PLACES = SIDE * SIDE


def rows(net, channels, gain=1.0):
    weight = net.weight(channels, 3, 3, 3) * gain
    weight -= weight.mean((1, 2, 3), keepdims=True)
    return net.Reshape(net.Conv("x", weight, pads=[1] * 4), np.array([1, channels, -1]))


def attention(net):
    keys = net.Transpose(rows(net, 8, 3), perm=[0, 2, 1])
    weights = net.Softmax(net.MatMul(keys, rows(net, 8, 3)), axis=-1)
    return net.MatMul(rows(net, 4), net.Transpose(weights, perm=[0, 2, 1]))


def flat_and_peaked(net):
    """One row is all but a maximum, and the others all but a mean."""
    return net.Softmax(rows(net, 4, np.reshape([12, 2, 2, 2], (4, 1, 1, 1))), axis=2)


def soft_argmax(net):
    weights, places = flat_and_peaked(net), np.indices((SIDE, SIDE)).reshape(2, 1, 1, -1)
    sums = (net.ReduceSum(net.Mul(weights, axis / SIDE), np.array([2])) for axis in places)
    return net.Concat(*sums, net.ReduceMax(weights, axes=[2]), axis=2)


def dense(net):
    return net.Add(net.MatMul(flat_and_peaked(net), abs(net.weight(PLACES, 6))), np.ones(6) / 9)


def output(net):
    return net.Softmax(rows(net, 2), axis=2)


def along_a_middle_axis(net):
    return net.Softmax(net.Transpose(rows(net, 2), perm=[0, 2, 1]), axis=1)


def weighting(net):
    return net.Mul(rows(net, 4), net.Mul(net.Softmax(rows(net, 1), axis=2), float(PLACES)))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return picture_folder(tmp_path_factory.mktemp("pictures"), 20, (SIDE, SIDE))


def export(make, pictures, folder, effort="default"):
    net = Net((1, 3, SIDE, SIDE))
    file = net.save(folder / "net.onnx", make(net))
    return file, export_model(
        file, "arm", folder / "out", calib=pictures, effort=effort, head="raw"
    )


@pytest.mark.parametrize(
    ("make", "effort", "least"),
    [
        (attention, "fast", 25),
        (soft_argmax, "default", 37),
        (dense, "default", 42),
        (output, "default", 33),
        (along_a_middle_axis, "default", 33),
        (weighting, "default", 29),
    ],
)
def test_a_long_row_keeps_its_weights(make, effort, least, pictures, tmp_path):
    file, bundle = export(make, pictures, tmp_path, effort)
    spec, model = bundle.manifest.preprocessing, load(bundle, 1)
    images = [preprocess(read_image(picture), spec) for picture in sorted(pictures.iterdir())[:6]]
    assert snr([run(str(file), x) for x in images], list(map(model.infer, images))) > least
    floats = {op.name for op in bundle.manifest.operators if op.precision not in ("int8", "int32")}
    # The means of flat rows are far from zero for their spread, so that last layer is in float.
    assert floats == ({"ADD", "DEQUANTIZE", "FULLY_CONNECTED"} if make is dense else set())


def test_a_peaked_row_keeps_the_fast_kernel(pictures, tmp_path):
    def peaked(net):
        return net.Softmax(net.Mul(net.dense("x", 100), 60.0), axis=1)

    operators = export(peaked, pictures, tmp_path, "fast")[1].manifest.operators
    assert [op.name for op in operators if "SOFTMAX" in op.name] == ["SOFTMAX"]


def test_the_old_runtime_computes_a_split_softmax(pictures, tmp_path):
    _, bundle = export(soft_argmax, pictures, tmp_path)
    [(_, there, here)] = boards.run_references(boards.old_python(), [bundle], tmp_path)
    assert snr(here[0], there[0]) > 30
