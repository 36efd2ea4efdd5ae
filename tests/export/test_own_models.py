from pathlib import Path

import boards
import numpy as np
import onnx
import pytest
import tensorrt_rtx_builder
from onnx_models import Net, run, snr
from sources import exporter

from edgecnn import EdgeCNNError
from edgecnn.board.spec import IMAGENET_MEAN, IMAGENET_STD
from edgecnn.data.generated import generated_image
from edgecnn.export import export_model, quantisation
from edgecnn.models.loading import load_model
from edgecnn.runtime import Detection, load
from edgecnn.runtime.preprocess import preprocess

OWN = Path(__file__).with_name("own_models.py")
SHAPE = (1, 3, 64, 64)
MODELS = {  # each with the least decibels in int8
    "timm:test_efficientnet": 17.5,
    "timm:mobilenetv3_small_050": 21,
    "timm:test_convnext": 24,
    f"{OWN}:small_densenet": 33.5,
    "torchvision:shufflenet_v2_x0_5": 17.5,
    f"{OWN}:UNet": 37,
    f"{OWN}:AnchorFree": 37,
}
CACHING = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.grids = [None]

    def forward(self, x):
        if self.grids[0] is None:
            self.grids[0], self.stride = torch.arange(4.0), torch.tensor(2.0)
        return x * self.stride + self.grids[0]
"""
SATURATING = {f"{OWN}:small_densenet": 28.5}  # for `intel`, since some sums do without VNNI


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS, ids=lambda name: name.split(":")[1])
def test_an_ordinary_cnn_exports_to_the_three_targets(name, tmp_path):
    weights = None if name.endswith(("UNet", "AnchorFree")) else "random"
    stated = {} if weights else {"scale": 1 / 255}
    if name.endswith("small_densenet"):  # the libraries' models state this themselves
        stated = {"head": "classifier", "mean": IMAGENET_MEAN, "std": IMAGENET_STD}
    export = exporter(load_model(name, weights, SHAPE), tmp_path, SHAPE, **stated)
    half = export("jetson", "fp16")
    jetson, intel, arm = (export(target, "int8") for target in ("jetson", "intel", "arm"))
    int8 = MODELS[name]
    for bundle, least in (
        (half, 45),
        (jetson, int8),
        (intel, SATURATING.get(name, int8)),
        (arm, int8),
    ):
        assert min(check.snr_db for check in bundle.manifest.verification.outputs) > least
    assert all(tensorrt_rtx_builder.build(bundle.model_files[0]) for bundle in (half, jetson))
    assert {op.precision for op in arm.manifest.operators} <= {"int8", "int32"}
    [(_, there, here)] = boards.run_references(boards.old_python(), [arm], tmp_path)
    assert min(map(snr, here, there)) > int8 + 1.5  # closer to each other than to the source


@pytest.mark.slow
@pytest.mark.parametrize("head", [None, "yolov8"])
def test_scores_beside_boxes_stay_usable_in_int8(head, tmp_path):
    model = load_model(f"{OWN}:AnchorFree", None, SHAPE)
    export = exporter(model, tmp_path, SHAPE, head=head, scale=1 / 255)
    exact, rounded = export("onnx", "fp32"), export("arm", "int8", "default")
    checked = [check.name for check in rounded.manifest.verification.outputs]
    assert ("output.scores" if head else "output[:, 4:9]") in checked
    picture = generated_image(999, 64, 64)
    image = preprocess(picture, rounded.manifest.preprocessing)
    [expected], [actual] = (load(bundle).infer(image) for bundle in (exact, rounded))
    assert expected[:, :4].max() > 100
    assert abs(actual - expected)[:, 4:].max() < 0.02
    assert snr(expected[:, :4], actual[:, :4]) > 30
    assert isinstance(load(rounded).predict(picture)[0], Detection if head else np.ndarray)


@pytest.mark.parametrize(
    ("names", "activation", "expected"),
    [
        ({0: "cat", 1: "dog"}, "Sigmoid", ("yolov8", "letterbox")),
        ({0: "cat", 1: "dog"}, "Identity", ("raw", "stretch")),
        ({0: "cat"}, "Sigmoid", ("raw", "stretch")),  # as with a pose or mask after the scores
    ],
)
def test_ultralytics_names_give_the_head_where_they_fit(tmp_path, names, activation, expected):
    net = Net((1, 3, 8, 8))
    rows = net.Reshape(net.conv("x", 6), np.array([1, 6, -1]))
    model = net.model(net.Mul(getattr(net, activation)(rows), np.c_[[8.0] * 4 + [1, 1]]))
    onnx.helper.set_model_props(model, {"names": str(names)})
    onnx.save(model, tmp_path / "best.onnx")
    manifest = export_model(tmp_path / "best.onnx", "onnx", tmp_path / "out", std=1).manifest
    assert (manifest.head.kind, manifest.preprocessing.resize) == expected
    assert manifest.labels == tuple(names.values())
    assert "head" in manifest.assumed


def test_all_that_a_target_cannot_take_is_reported_before_calibration(tmp_path, monkeypatch):
    monkeypatch.delattr(quantisation, "Calibrator")
    with pytest.raises(EdgeCNNError) as refusal:
        export_model(f"{OWN}:Exotic", "arm", tmp_path / "out", input_shape=SHAPE)
    lines = str(refusal.value).splitlines()
    assert lines[1:3] == ["  Asinh: in first, second", "  Acos: in angle"]
    assert "`target=jetson` or `target=intel`" in lines[3]
    assert not list(tmp_path.iterdir())


def two_outputs(opset, shape=(1, 3, 12, 10)):
    net = Net(shape, opset)
    features = net.Relu(net.conv("x", 40))
    scores = net.Softmax(net.dense(net.GlobalAveragePool(features), 5), axis=1)
    return onnx.shape_inference.infer_shapes(net.model(scores, features))


def assert_same(bundle, reference):
    image = np.random.default_rng(0).random((1, 3, 12, 10), np.float32)
    for expected, actual in zip(run(reference, image), load(bundle).infer(image), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("opset", [11, 12, 13, 18, 21, 23])
def test_an_onnx_file_of_any_opset_with_several_outputs(opset, tmp_path):
    onnx.save(two_outputs(opset), file := tmp_path / "net.onnx")
    bundle = export_model(file, "jetson", tmp_path / "out", precision="fp32")
    written = onnx.load(bundle.model_files[0])
    assert (written.opset_import[0].version, written.ir_version) == (13, 7)
    assert bundle.manifest.head.kind == "raw"
    assert_same(bundle, file)


def test_external_data_and_dynamic_axes_and_the_files_stay_as_they_were(tmp_path):
    model, folder = two_outputs(17), tmp_path / "my modèle"
    reference = two_outputs(17)
    del model.graph.value_info[:]
    for axis, name in ((0, "batch"), (2, "rows"), (3, "columns")):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    folder.mkdir()
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="net.data")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with pytest.raises(EdgeCNNError, match="takes any size"):
        export_model(folder / "net.onnx", "arm", tmp_path / "out")
    options = {"precision": "fp32", "input_shape": (1, 3, 12, 10)}
    assert_same(export_model(folder / "net.onnx", "arm", tmp_path / "out", **options), reference)
    assert len(before) == 2
    assert {file: file.read_bytes() for file in folder.iterdir()} == before

    (folder / "net.data").unlink()
    with pytest.raises(EdgeCNNError, match=r"net\.data"):
        export_model(folder / "net.onnx", "arm", tmp_path / "out", **options)


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n", None])
def test_a_file_that_is_not_a_whole_model_is_named(content, model):
    model.write_bytes(model.read_bytes()[:900] if content is None else content)
    with pytest.raises(EdgeCNNError, match="not an ONNX model, or is cut off"):
        export_model(model, "onnx")


@pytest.mark.parametrize(
    "saved", ["crème\nsea lion\n", "\ufeffcrème\r\nsea lion", "crème \n\nsea\xa0lion\n\n"]
)
def test_labels_however_they_are_saved(tmp_path, saved):
    net = Net()
    file = net.save(tmp_path / "net.onnx", net.dense("x", 2))
    (tmp_path / "names.txt").write_bytes(saved.encode())
    bundle = export_model(file, "onnx", tmp_path / "out", labels=tmp_path / "names.txt")
    assert bundle.manifest.labels == ("crème", "sea lion")
    with pytest.raises(EdgeCNNError, match="There are 3 labels, but the model has 2"):
        export_model(file, "onnx", tmp_path / "out", labels=["a", "b", "c"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_module_may_cache_tensors_in_its_first_run(tmp_path):
    (tmp_path / "net.py").write_text(CACHING)
    options = {"input_shape": (1, 3, 4, 4), "scale": 1 / 255}
    bundle = export_model(f"{tmp_path}/net.py:Net", "onnx", tmp_path / "out", **options)
    [y] = load(bundle).infer(np.ones((1, 3, 4, 4), np.float32))
    assert y[0, 0, 0].tolist() == [2, 3, 4, 5]
