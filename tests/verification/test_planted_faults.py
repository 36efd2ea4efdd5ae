"""The verifier against faults in the written files, for every writer and head."""

import numpy as np
import pytest
from faults import plant
from onnx_models import Net
from pictures import picture_folder

from edgecnn import EdgeCNNError
from edgecnn.export import export_model
from edgecnn.verification.errors import ArithmeticMismatch

STEM, MIDDLE = 8, 12  # layers, by their channels
# Each head's main layer, and the one that makes its scores.
HEADS = {"classifier": (10, 10), "yolov1": (13, 13), "yolov8": (4, 3), "raw": (5, 5)}
WRITERS = (
    *("arm int8", "arm fp32", "intel-avx2 int8", "intel fp16"),
    *("jetson int8", "jetson fp16", "onnx fp32"),
)
FAULTS = {
    "scale": lambda file, main, scores: file.scale(main, 1.05),
    "inner scale": lambda file, main, scores: file.scale(MIDDLE, 0.95),
    "zero point": lambda file, main, scores: file.shift_zero_point(MIDDLE, 8),
    "swapped channels": lambda file, main, scores: file.swap_channels(scores),
    "swapped outputs": lambda file, main, scores: file.swap_outputs(),
    "padding": lambda file, main, scores: file.flip_padding(STEM),
    "dead field": lambda file, main, scores: file.kill(scores),
    "overflow": lambda file, main, scores: file.overflow(MIDDLE),
}
CASES = [
    (fault, head, writer)
    for fault in FAULTS
    for head in HEADS
    for writer in WRITERS
    if (fault != "zero point" or "int8" in writer) and (fault != "swapped outputs" or head == "raw")
]


def build(head, path):
    net = Net((1, 3, 16, 16))
    x = net.Relu(net.conv("x", STEM, strides=[2, 2], pads=[1, 1, 0, 0], name="stem"))
    x = net.Relu(net.conv(x, MIDDLE, name="middle"))
    if head == "classifier":
        return net.save(path, net.dense(x, 10))
    if head == "raw":
        return net.save(path, net.conv(x, 5, 1), net.Sigmoid(net.conv(x, 5, 1)))
    if head == "yolov1":
        cells = net.Conv(x, net.weight(13, MIDDLE, 1, 1) / 4, np.full(13, 0.5), strides=[2, 2])
        return net.save(path, net.Transpose(cells, perm=[0, 2, 3, 1]))
    boxes = net.Conv(x, net.weight(4, MIDDLE, 1, 1) * 4, np.full(4, 8.0))
    scores = net.Sigmoid(net.Conv(x, net.weight(3, MIDDLE, 1, 1) * 2, np.full(3, -2.0)))
    return net.save(path, net.Reshape(net.Concat(boxes, scores, axis=1), np.array([1, 7, -1])))


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    pictures = picture_folder(folder / "pictures", 20, (16, 16))
    models = {head: build(head, folder / f"{head}.onnx") for head in HEADS}

    def export(head, writer, output):
        target, precision = writer.split()
        options = {"precision": precision, "calib": pictures, "effort": "fast", "head": head}
        return export_model(models[head], target, output, mean=[0.5], std=[0.25], **options)

    return export


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("head", HEADS)
def test_a_file_that_is_only_written_again_passes(export, head, writer, monkeypatch, tmp_path):
    plant(monkeypatch, lambda file: None)
    checks = export(head, writer, tmp_path / "out").manifest.verification.outputs
    assert min(check.snr_db for check in checks) > 20


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "head", "writer"), CASES)
def test_a_fault_is_caught(export, fault, head, writer, monkeypatch, tmp_path):
    plant(monkeypatch, lambda file: FAULTS[fault](file, *HEADS[head]))
    unwritable = (fault, writer) == ("zero point", "jetson int8")  # TensorRT takes only zeros
    with pytest.raises(EdgeCNNError, match="not symmetric" if unwritable else "fault in the conv"):
        export(head, writer, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("writer", [*WRITERS, "intel int8"])
@pytest.mark.parametrize(("fault", "layer"), [("padding", "stem"), ("inner scale", "middle")])
def test_the_layer_at_fault_is_named(export, fault, layer, writer, monkeypatch, tmp_path):
    plant(monkeypatch, lambda file: FAULTS[fault](file, *HEADS["raw"]))
    with pytest.raises(ArithmeticMismatch, match=f"arises in '{layer}'") as failure:
        export("raw", writer, tmp_path / "out")
    assert {"stem": "middle", "middle": "stem"}[layer] not in str(failure.value)
