"""Each check is shown to fail on the fault that it is there for."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edgecnn import EdgeCNNError
from edgecnn.export import export_model
from edgecnn.export.passes import affine
from edgecnn.export.targets.tflite import TfliteWriter
from edgecnn.runtime.board.bundle import read_manifest
from edgecnn.runtime.board.spec import Field, Head, Tensor, Weights
from edgecnn.verification.verdict import Evidence, snr_db, verify

MANIFEST = read_manifest(Path(__file__).with_name("format-1"))
RANDOM = np.random.default_rng(0)
LOGITS, NOISE = RANDOM.normal(size=(2, 32, 1, 10))


def check(exported, simulated=None, source=LOGITS, manifest=MANIFEST, generated=False):
    simulated = exported if simulated is None else simulated
    return verify(manifest, Evidence([source], [simulated], [exported], "runtime", generated))


def test_the_measure():
    assert snr_db(np.array([[30.0, 40.0]]), np.array([[33.0, 36.0]]), Head("raw")) == 20
    logits = Head("classifier", 2, softmax=True)
    assert snr_db(np.array([[1.0, 3.0]]), np.array([[50.9, 53.1]]), logits) == pytest.approx(20)


def test_a_faithful_export_passes_in_silence():
    result = check(LOGITS + NOISE / 100)
    assert result.outputs[0].snr_db == pytest.approx(40, abs=1)
    assert (result.top1_agreement, result.warnings) == (1, ())


def test_a_faithful_but_noisy_one_warns():
    noisy, unsure = check(LOGITS + NOISE / 2).warnings
    assert "is noisy" in noisy
    assert "Top-1 agrees" in unsure


@pytest.mark.parametrize(
    ("exported", "simulated", "expected"),
    [
        (LOGITS + NOISE / 5, LOGITS + NOISE / 20, "arithmetic should give"),
        (np.where(NOISE > 2, np.nan, LOGITS), LOGITS, "NaN or infinite"),
        (LOGITS[:1].repeat(32, 0), None, "the same for every image"),
        (LOGITS + NOISE * 5, None, "Top-1 agrees"),
    ],
)
def test_a_broken_one_fails(exported, simulated, expected):
    with pytest.raises(EdgeCNNError, match=expected):
        check(exported, simulated)


def test_near_ties_of_random_weights_or_generated_images_are_no_collapse():
    untrained = replace(MANIFEST, weights=Weights("random", warning="timing only"))
    assert check(LOGITS + NOISE * 5, manifest=untrained).top1_agreement < 0.5
    assert check(LOGITS + NOISE * 5, generated=True).top1_agreement < 0.5


def test_lost_scores_fail_although_the_whole_tensor_looks_right():
    source = RANDOM.random((8, 1, 6, 20)) * np.array([448] * 4 + [1] * 2)[:, None]
    exported = np.round(source / 1.76) * 1.76
    assert snr_db(source, exported, Head("raw")) > 45
    output = Tensor("out", (1, 6, 20), field_axis=1, fields=(Field(0, 4), Field(4, 6)))
    with pytest.raises(EdgeCNNError, match=r"'out\[:, 4:6\]' is lost"):
        check(exported, None, source, replace(MANIFEST, outputs=(output,), head=Head("raw")))


def test_a_detector_whose_boxes_move_fails():
    source = np.zeros((8, 1, 5, 1))
    source[:, 0, :, 0] = [[5, 5 + n / 9, 4, 4, 0.9] for n in range(8)]
    detector = replace(MANIFEST, outputs=(Tensor("out", (1, 5, 1)),), head=Head("yolov8", 1))
    shift = np.array([1, 0, 0, 0, 0])[:, None]
    assert check(source + shift / 10, None, source, detector).detection_agreement == 1
    with pytest.raises(EdgeCNNError, match="The detections agree"):
        check(source + shift * 3, None, source, detector)


def test_a_faulty_writer_leaves_no_bundle(model, monkeypatch):
    def write(self, graph, plan, folder, write=TfliteWriter.write):
        layer = next(iter(plan.quantisation.layers.values()))
        layer.weight[...] = layer.weight[..., ::-1].copy()
        return write(self, graph, plan, folder)

    monkeypatch.setattr(TfliteWriter, "write", write)
    with pytest.raises(EdgeCNNError, match="arithmetic should give"):
        export_model(model, "arm", effort="fast")
    assert list(Path().iterdir()) == [Path("net.onnx")]


def test_a_faulty_rewrite_is_caught_although_the_simulation_shares_it(model, monkeypatch):
    def drop_relu(b, node):
        return node.inputs[0] if node.op == "Relu" else None

    monkeypatch.setattr(affine, "fold_into_previous", drop_relu)
    with pytest.raises(EdgeCNNError, match="before any rounding"):
        export_model(model, "onnx")
