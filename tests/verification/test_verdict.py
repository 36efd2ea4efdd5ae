"""Each rule is shown to fail on the fault that it is there for, and to pass what is sound."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fidelity import snr_db

from edgecnn import EdgeCNNError
from edgecnn.board.bundle import read_manifest
from edgecnn.board.spec import HeadSpec, Part, Precision, Preprocessing, Tensor, Weights
from edgecnn.runtime.heads import head_of
from edgecnn.verification.board import best_reference, findings
from edgecnn.verification.errors import ArithmeticMismatch, TooInexact
from edgecnn.verification.evidence import Evidence
from edgecnn.verification.significance import at_most
from edgecnn.verification.sqnr import judged_scales
from edgecnn.verification.verdict import verify

STORED = read_manifest(Path(__file__).parents[1] / "released/stored/bundles/net-arm")


def described(head, shape, *parts, axis=1, **stored):
    tensor = Tensor("out", shape, channel_axis=axis, parts=parts, **stored)
    changes = {"labels": None, "preprocessing": Preprocessing(64, 64)}
    return replace(STORED, head=head, outputs=(tensor,), precision=Precision.INT8, **changes)


def part(start, stop, **kind):
    return Part(((start, stop, 1),), **kind)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


CLASSIFIER = described(HeadSpec("classifier", 100, softmax=True), (1, 100), part(0, 100))
DETECTOR = described(HeadSpec("yolov8", 1), (1, 5, 20), part(0, 4), part(4, 5, scores=True))
FACES = described(HeadSpec("raw"), (1, 2, 500), part(0, 1, scores=True), part(1, 2, scores=True))
MAPS = described(HeadSpec("raw"), (1, 40, 8, 8), part(0, 40))
LOGITS, NOISE, OTHER_NOISE = normal(3, 32, 1, 100)
LOGITS[np.arange(32), 0, np.arange(32)] = 6  # a trained model is sure of its answer


def check(exported, simulated=None, source=LOGITS, manifest=CLASSIFIER, least=0.75, **more):
    simulated = exported if simulated is None else simulated
    more.setdefault("generated", False)
    return verify(manifest, Evidence([source], [simulated], [exported], "runtime", **more), least)


def test_the_measure():
    assert snr_db(np.array([[30.0, 40.0]]), np.array([[33.0, 36.0]]), HeadSpec("raw")) == 20
    logits = HeadSpec("classifier", 2, softmax=True)
    assert snr_db(np.array([[1.0, 3.0]]), np.array([[50.9, 53.1]]), logits) == pytest.approx(20)


def test_on_the_judged_scales_each_part_counts_alike():
    values = boxes(0.9)
    scales = judged_scales(DETECTOR.outputs[0], values, head_of(DETECTOR.head))
    squares = np.square(values / scales).sum((1, 3)).mean(0)
    assert (squares[:4].sum(), squares[4]) == pytest.approx((1, 1))


def test_the_binomial_tail():
    assert at_most(1, 5, 0.75) == pytest.approx(1 / 64)
    assert (at_most(4, 5, 1), at_most(5, 5, 1), at_most(0, 5, 0)) == (0, 1, 1)


def test_a_faithful_export_passes_in_silence():
    result = check(LOGITS + NOISE / 100)
    assert result.outputs[0].snr_db == pytest.approx(41.3, abs=0.2)
    assert (result.top1_agreement, result.warnings, result.thin_evidence) == (1, (), ())


@pytest.mark.parametrize("images", [4, 8, 32])
def test_kernels_that_drift_apart_are_both_right(images):
    for seed in range(40):
        source, ours, theirs = normal(3, images, 1, 40, 8, 8, seed=seed)
        result = check(source + ours / 2, source + theirs / 2, source, MAPS)
        assert "is noisy, at" in result.warnings[0]


@pytest.mark.parametrize(
    ("exported", "simulated", "expected"),
    [
        (LOGITS + NOISE / 5, LOGITS + NOISE / 20, "arithmetic should give 27"),
        (np.where(NOISE > 2, np.nan, LOGITS), LOGITS, "NaN or infinite"),
        (LOGITS * 1.05 + NOISE / 100, LOGITS + NOISE / 100, "should give 41"),
        (LOGITS * 1.05 + NOISE / 6, LOGITS + OTHER_NOISE / 6, "is 105% of the size"),
    ],
)
def test_a_file_that_departs_from_its_simulation_fails(exported, simulated, expected):
    with pytest.raises(ArithmeticMismatch, match=expected):
        check(exported, simulated)


def test_a_gain_shows_through_noise_on_a_few_images_of_unequal_strength():
    source, ours, theirs = normal(3, 5, 1, 40, 8, 8) * np.arange(1, 6).reshape(5, 1, 1, 1, 1)
    with pytest.raises(ArithmeticMismatch, match="'out' is 95% of the size"):
        check(source * 0.95 + ours / 8, source + theirs / 8, source, MAPS)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (lambda x: x * 0, r"'out\[:, 7\]' is off by"),
        (lambda x: x * 1.1, r"'out\[:, 7\]' is 1\d\d% of the size"),
        (lambda x: x + 0.15, r"'out\[:, 7\]' is shifted by \+0.1"),
    ],
)
def test_one_wrong_channel_among_many_fails(fault, expected):
    source, ours, theirs = normal(3, 16, 1, 40, 8, 8)
    exported = source + ours / 10
    exported[:, :, 7] = fault(exported[:, :, 7])
    with pytest.raises(ArithmeticMismatch, match=expected):
        check(exported, source + theirs / 10, source, MAPS)


@pytest.mark.parametrize("least", [0.75, 0])
@pytest.mark.parametrize("generated", [False, True])
@pytest.mark.parametrize("images", [2, 7, 32])
def test_the_floor_holds_for_any_images(images, generated, least):
    source, exported = LOGITS[:images], (LOGITS + NOISE * 8)[:images]
    with pytest.raises(TooInexact, match="lost in noise") as failure:
        check(exported, source=source, generated=generated, least=least)
    assert failure.value.accepting is None


def test_faint_maps_are_held_to_the_floor_too():
    faint = described(HeadSpec("raw"), (1, 40, 8, 8), part(0, 40, guessed=True))
    source, noise = normal(2, 8, 1, 40, 8, 8) / 4
    with pytest.raises(TooInexact, match=r"it reaches 2\.\d dB") as failure:
        check(source + noise * 0.77, None, source, faint)
    assert check(source + noise * 0.77, None, source, faint, failure.value.accepting).warnings


def test_random_weights_export_for_timing_however_noisy():
    untrained = replace(CLASSIFIER, weights=Weights("random", warning="timing only"))
    result = check(LOGITS + NOISE * 8, manifest=untrained)
    assert result.top1_agreement < 0.5
    assert "is noisy" in result.warnings[0]


def test_an_output_that_ignores_the_image_fails():
    with pytest.raises(EdgeCNNError, match="exported 'out' is the same for every image"):
        check(LOGITS[:1].repeat(32, 0))
    with pytest.raises(EdgeCNNError, match="source model's 'out' is the same for every image"):
        check(LOGITS, source=LOGITS[:1].repeat(32, 0))


def near_ties(images, changed):
    """The source, and an export that is close to it and yet changes the first answers."""
    source = normal(images, 1, 100).clip(max=3)
    source[..., :2] = 4, 3.9
    exported = source.copy()
    exported[:changed, :, :2] = 3.9, 4
    return {"source": source, "exported": exported}


@pytest.mark.parametrize(
    ("images", "changed", "said"),
    [(100, 34, "66% of the"), (16, 8, "8 of 16"), (16, 5, "11 of 16"), (5, 2, "3 of 5")],
)
def test_changed_answers_fail_as_they_were_measured(images, changed, said):
    with pytest.raises(TooInexact, match=f"only {said} answers, on {images} images") as failure:
        check(**near_ties(images, changed))
    assert check(**near_ties(images, changed), least=failure.value.accepting).warnings


def test_the_least_agreement_is_the_users_to_set():
    result = check(**near_ties(8, 2))
    assert "Top-1 agrees with the source model's for only 6 of 8" in result.warnings[0]
    assert "8 images cannot show" in result.thin_evidence[0]
    with pytest.raises(EdgeCNNError, match=r"where 0\.99 is the least"):
        check(**near_ties(32, 3), least=0.99)


def more(source, exported):
    return lambda: zip(source[:, None], exported[:, None], strict=True)


def test_calibration_images_are_used_until_the_doubt_is_settled():
    spread = np.random.default_rng(0).permutation(400)

    def spare(changed):
        return more(*(x[spread] for x in near_ties(400, changed).values()))

    with pytest.raises(TooInexact, match=r"only (6\d|7[0-4])% of the answers, on \d\d+ images"):
        check(**near_ties(16, 1), calibrated=11, more=spare(120))
    result = check(**near_ties(16, 2), calibrated=11, more=spare(40))
    assert (result.images, result.thin_evidence[1:]) == (5, ())
    assert 16 < result.answered_images < 100 and result.top1_agreement > 0.85


def answers(classes):
    return np.eye(100)[classes][:, None] + normal(len(classes), 1, 100) / 100


def test_a_rare_class_is_sought_in_all_the_images():
    classes = np.arange(300) % 2
    classes[[100, 200, 299]] = 7
    source = answers(classes)
    exported = answers(np.where(classes == 7, 0, classes))
    first = {
        "source": source[:16],
        "exported": exported[:16],
        "more": more(source[16:], exported[16:]),
    }
    assert check(**first).top1_agreement == 1
    with pytest.raises(TooInexact, match="The class '7' keeps only 0 of 3 answers"):
        check(**first, thorough=True)


def test_bad_luck_among_many_classes_fails_no_export():
    for seed in range(10):
        random = np.random.default_rng(seed)
        classes = random.integers(100, size=200)
        exported = answers(np.where(random.random(200) < 0.08, (classes + 1) % 100, classes))
        assert check(exported, source=answers(classes)).top1_agreement < 0.97


def test_a_detectors_class_is_judged_on_its_own():
    manifest = described(HeadSpec("yolov8", 2), (1, 6, 20), part(0, 4), part(4, 6, scores=True))
    source = np.concatenate([boxes(0.9, 40), boxes(0, 40)[:, :, 4:]], 2)
    source[:, 0, 4, 1:10] = 0.9
    exported = source.copy()
    source[:4, 0, 5, 15] = 0.6
    with pytest.raises(TooInexact, match="The class '1' keeps only 0 of 4 answers"):
        check(exported, None, source, manifest)


def test_near_ties_on_generated_images_are_no_collapse():
    result = check(**near_ties(32, 32), generated=True)
    assert "add `calib`" in result.thin_evidence[0]


def boxes(score, images=16):
    """Twenty boxes side by side, of which the first has `score`."""
    values = np.random.default_rng(0).random((images, 1, 5, 20)) / 1000
    values[:, 0, 0] += np.arange(20) * 3 + 2
    values[:, 0, 1:4] += np.array([[30], [2], [2]])
    values[:, 0, 4, 0] += score
    return values


def moved(values, pixels):
    return values + np.array([0, pixels, 0, 0, 0])[:, None]


@pytest.mark.parametrize(("score", "subject"), [(0.9, "detections"), (0.01, "best-scoring boxes")])
def test_a_detector_whose_boxes_move_fails_even_if_it_finds_nothing(score, subject):
    source = boxes(score)
    result = check(moved(source, 0.1), None, source, DETECTOR)
    assert result.detection_agreement == (1 if score > 0.25 else None)
    assert any("finds nothing" in text for text in result.warnings) == (score < 0.25)
    with pytest.raises(EdgeCNNError, match=f"The {subject} agree"):
        check(moved(source, 3), None, source, DETECTOR)


def test_scores_in_coarse_steps_fail_even_if_the_images_hold_none():
    source, stored = boxes(0.01), replace(DETECTOR.outputs[0], dtype="int8", scale=0.25)
    exported = np.round(source / 0.25) * 0.25
    assert snr_db(source, exported, HeadSpec("raw")) > 45
    with pytest.raises(EdgeCNNError, match=r"'out\[:, 4:5\]' is lost: .* steps of 0.25"):
        check(exported, None, source, replace(DETECTOR, outputs=(stored,)))


def faces(*confident):
    """A background and a face score, with the given faces in each of sixteen images."""
    face = np.random.default_rng(0).random((16, 1, 1, 500)) / 1000
    face[..., : len(confident)] = confident
    return np.concatenate([1 - face, face], 2)


def test_a_rare_score_is_judged_apart_from_its_background():
    source = faces(0.9, 0.9, 0.9, 0.6)
    result = check(faces(0.9, 0.9, 0.9, 0.3), None, source, FACES)
    assert [round(c.snr_db) for c in result.outputs] == [37, 15]
    assert "'out[:, 1:2]' is noisy where it counts: 16 of its 64" in result.warnings[0]
    with pytest.raises(EdgeCNNError, match=r"'out\[:, 1:2\]' is lost in noise"):
        check(faces(0.1, 0.1, 0.1, 0.1), None, source, FACES)


def test_scores_that_stay_near_zero_pass_as_thin_evidence():
    source = faces()
    result = check(source.round(), None, source, FACES)
    assert (result.outputs[1].snr_db, result.warnings) == (0, ())
    assert "'out[:, 1:2]' reached 0.25 in few" in result.thin_evidence[0]


def test_scores_that_are_zero_throughout_are_no_fault():
    mask = described(HeadSpec("raw"), (1, 1, 8, 8), Part(scores=True))
    source = np.zeros((8, 1, 1, 8, 8))
    assert check(source + 1e-7, source, source, mask).thin_evidence


def test_one_doubtful_blob_does_not_refuse_a_model():
    source, exported = faces(), faces()
    exported[3, :, :, :20] = 0.5
    assert "is noisy" in check(exported, None, source, FACES).warnings[0]


def on_a_board(manifest, source, there):
    """What is wrong in `there`, for a bundle whose export was 1% off."""
    verified = replace(manifest, verification=check(source * 1.01, None, source, manifest))
    return [f.name for f in findings(verified, [source[:1]], [there[:1]]) if f.wrong]


def test_a_board_is_held_to_each_part_and_channel():
    source = boxes(0.9)
    assert on_a_board(DETECTOR, source, source * 1.02) == []
    assert on_a_board(DETECTOR, source, boxes(0))[0] == "out[:, 4:5]"
    assert on_a_board(DETECTOR, boxes(0.001), boxes(0.004)) == []
    maps = normal(8, 1, 40, 8, 8)
    assert on_a_board(MAPS, maps, maps * (np.arange(40) != 7)[:, None, None]) == ["out[:, 7]"]


def test_the_reference_input_has_something_to_find_that_right_kernels_agree_on():
    outputs = boxes(0)
    outputs[[3, 5]] = boxes(0.9)[[3, 5]]
    simulated = outputs.copy()
    simulated[3] = boxes(0.1)[3]
    assert best_reference(DETECTOR, [outputs], [simulated]) == 5
