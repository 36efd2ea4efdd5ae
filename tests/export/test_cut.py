"""YOLO's boxes in int8, for an input so large that one scale across it would be too coarse."""

import ctypes
from functools import partial

import boards
import numpy as np
import onnx_models
import pytest
from ai_edge_litert.interpreter import Interpreter
from grid_detectors import HEIGHT, WIDTH, anchor_free, exported, with_logarithms, with_priors
from onnx_models import run, snr

from edgecnn.data.generated import generated_image
from edgecnn.export import export_model
from edgecnn.runtime import load
from edgecnn.runtime.preprocess import preprocess
from edgecnn.runtime.sdk import RUNNER

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def read_in_c(bundle, x, shape):
    """Output 0 from edgecnn_model_read, and from the `data` that was asked for before the run."""
    runner, model = ctypes.CDLL(str(RUNNER)), ctypes.c_void_p()
    runner.edgecnn_model_output.restype = ctypes.POINTER(ctypes.POINTER(ctypes.c_float))
    read = np.empty(shape, np.float32)
    given, room = ((y.ctypes, ctypes.c_size_t(y.size)) for y in (x, read))
    assert not runner.edgecnn_open(bytes(bundle.path), 1, ctypes.byref(model))
    assert not runner.edgecnn_model_write(model, 0, *given)
    assert not runner.edgecnn_model_run(model, None)
    assert not runner.edgecnn_model_read(model, 0, *room)
    assert not runner.edgecnn_model_output(model, 1)
    assert not runner.edgecnn_model_write(model, 0, (zeros := 0 * x).ctypes, given[1])
    assert not zeros.any() and not runner.edgecnn_model_run(model, None)
    data = runner.edgecnn_model_output(model, 0)[2]
    assert not runner.edgecnn_model_write(model, 0, *given)
    assert not runner.edgecnn_model_run(model, None)
    watched = np.ctypeslib.as_array(data, shape).copy()
    runner.edgecnn_close(model)
    return read, watched


def checked(file, bundle, picture):
    """The source's output and the bundle's, which is the same in Python and in C."""
    x = preprocess(picture, bundle.manifest.preprocessing)
    [expected], [actual] = run(str(file), x), load(bundle).infer(x)
    for in_c in read_in_c(bundle, x, actual.shape):
        np.testing.assert_allclose(in_c, actual, 1e-5, 1e-4)
    return expected, actual


def test_keypoints_keep_a_fraction_of_a_pixel(pictures, tmp_path):
    file, bundle = exported("yolo-pose", lambda maps: anchor_free(maps, True), pictures, tmp_path)
    model, picture = load(bundle), generated_image(100, HEIGHT, WIDTH)
    expected, actual = checked(file, bundle, picture)
    assert np.abs(actual - expected)[0, [6, 7, 9, 10]].mean() < 0.2
    found = np.array([each.keypoints[1][:2] for each in model.predict(picture, score=0, iou=1)])
    inferred = actual[0, 9:11].T.clip(0, (WIDTH, HEIGHT))
    np.testing.assert_allclose(np.sort(found, 0), np.sort(inferred, 0), atol=1e-3)


@pytest.mark.parametrize(
    ("head", "decode", "quantities"),
    [
        ("yolov8", anchor_free, ["boxes", "scores"]),
        ("yolov5", with_priors, ["boxes", "objectness", "scores"]),
    ],
)
def test_boxes_keep_a_fraction_of_a_pixel(head, decode, quantities, pictures, tmp_path):
    file, bundle = exported(head, decode, pictures, tmp_path)
    manifest, model, picture = bundle.manifest, load(bundle), generated_image(100, HEIGHT, WIDTH)
    assert [y.name.rpartition(".")[2] for y in manifest.outputs] == quantities
    assert {operator.precision for operator in manifest.operators} <= {"int8", "int32"}
    in_file = Interpreter(str(bundle.model_files[0])).get_output_details()
    assert [y["quantization"] for y in in_file] == [
        (y.scale, y.zero_point) for y in manifest.outputs
    ]

    axis = manifest.source_outputs[0].axis
    expected, actual = (np.moveaxis(y, axis, 2)[0, :, :4] for y in checked(file, bundle, picture))
    assert np.abs(actual - expected).mean() < 0.15

    found = np.array([each.box for each in model.predict(picture, score=0, iou=1)])
    corners = np.hstack([actual[:, :2] + side * actual[:, 2:] for side in (-0.5, 0.5)])
    corners = corners.clip(0, (WIDTH, HEIGHT) * 2)
    np.testing.assert_allclose(np.sort(found, 0), np.sort(corners, 0), atol=1e-3)

    [(_, there, here)] = boards.run_references(boards.old_python(), [bundle], tmp_path)
    assert min(map(snr, here, there)) > 30


@pytest.mark.parametrize("strides", [(4, 8), (32,)])
def test_the_graph_itself_states_its_grids(strides, pictures, tmp_path):
    decode = partial(anchor_free, corners=True)
    file, bundle = exported("yolo-end2end", decode, pictures, tmp_path, strides)
    [output] = bundle.manifest.source_outputs
    assert (output.grids.stride, output.pieces[0].coding) == (strides[0], "corners")
    expected, actual = checked(file, bundle, generated_image(100, HEIGHT, WIDTH))
    assert np.abs(actual - expected)[0, :4].mean() < 0.01 * strides[-1]


def test_another_decoding_stays_in_the_file(pictures, tmp_path):
    file, bundle = exported("yolov5", with_logarithms, pictures, tmp_path)
    [output] = bundle.manifest.source_outputs
    assert not output.grids and [piece.coding for piece in output.pieces] == [None] * 3
    expected, actual = checked(file, bundle, generated_image(100, HEIGHT, WIDTH))
    assert snr(expected[..., :4], actual[..., :4]) > 40
    assert snr(expected[..., 4:], actual[..., 4:]) > 35


def test_the_bins_of_a_distance_are_weighed_exactly(pictures, tmp_path):
    net = onnx_models.Net()
    logits = net.Mul(net.conv("x", 16), 8.0)
    distance = net.Conv(net.Softmax(logits, axis=1), np.arange(16.0).reshape(1, 16, 1, 1))
    file = net.save(tmp_path / "bins.onnx", distance)
    bundle = export_model(file, "arm", tmp_path / "out", calib=pictures)
    runner = Interpreter(str(bundle.model_files[0]))
    [weight] = (t for t in runner.get_tensor_details() if t["shape"].tolist() == [1, 1, 1, 16])
    stored = runner.get_tensor(weight["index"]).ravel() * weight["quantization"][0]
    assert stored.tolist() == list(range(16))


def test_the_rows_of_a_fixed_batch_stay_together(pictures, tmp_path):
    net = onnx_models.Net((2, 3, 12, 10))
    y = net.Mul(net.conv("x", 4), np.float32([1, 9]).reshape(2, 1, 1, 1))
    file = net.save(tmp_path / "net.onnx", y)
    bundle = export_model(file, "arm", tmp_path / "out", calib=pictures, effort="fast")
    assert load(bundle).infer(np.zeros((3, 3, 12, 10), np.float32))[0].shape == (3, 4, 12, 10)
