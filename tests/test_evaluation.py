import re
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import needs
import numpy as np
import pytest
from data_sets import save_image, save_text, save_voc, voc_object
from PIL import Image

from edgecnn.board.spec import HeadSpec, Preprocessing
from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.datasets import read_labelled
from edgecnn.data.layouts.voc import from_inclusive
from edgecnn.evaluation import prepare_evaluation
from edgecnn.runtime.answers import Detection, Limits
from edgecnn.runtime.coco import run_lengths
from edgecnn.runtime.head import Example, Run
from edgecnn.runtime.heads import head_of
from edgecnn.runtime.matching import Truth, average_precisions, partners

A, B, C, ELSEWHERE = ((x, 0, x + 10, 10) for x in (0, 20, 40, 100))
SPEC = Preprocessing(8, 8)
DETECTOR = HeadSpec("yolov1", 2, grid=(1, 2), boxes=1)


def found(box, score, index=0):
    return Detection(box, index, "", score)


def rows(file):
    return [line.split() for line in file.read_text().splitlines()] if file.exists() else []


def check_against(expected, names, images):
    classes = average_precisions(images)
    text = expected.read_text()
    published = {name: float(ap) for ap, name in re.findall(r"([\d.]+)% = (\w+) AP", text)}
    assert {names[c.index]: 100 * c.ap for c in classes} == pytest.approx(published, abs=0.0051)
    return round(100 * np.mean([c.ap for c in classes]), 2)


@pytest.mark.parametrize(
    ("iou", "all_point", "eleven"),
    [(0.3, 0.2456866804, 0.2683982683), (0.5, 0.0222222222, 0.0303030303)],
)
def test_padillas_worked_example(iou, all_point, eleven):
    def box(fields):
        x, y, width, height = map(float, fields)
        return from_inclusive(x, y, x + width, y + height)

    folder = needs.data("map-reference/padilla-7")
    images = [
        (
            [found(box(r[2:]), float(r[1])) for r in rows(folder / "detections" / file.name)],
            [Truth(box(r[1:]), 0) for r in rows(file)],
        )
        for file in sorted((folder / "groundtruths").iterdir())
    ]
    (result,) = average_precisions(images, iou)
    assert (result.ap, result.ap_11_point) == pytest.approx((all_point, eleven), abs=1e-9)


def test_cartuchos_example():
    folder = needs.data("map-reference/cartucho-85")
    names = sorted({row[0] for file in folder.glob("*/*.txt") for row in rows(file)})
    images = [
        (
            [
                found(from_inclusive(*map(float, r[2:])), float(r[1]), names.index(r[0]))
                for r in rows(folder / "detection-results" / file.name)
            ],
            [Truth(from_inclusive(*map(float, r[1:])), names.index(r[0])) for r in rows(file)],
        )
        for file in sorted((folder / "ground-truth").iterdir())
    ]
    assert check_against(folder / "expected.txt", names, images) == 31.05


def test_real_voc_files_with_difficult_objects():
    folder = needs.data("map-reference/voc-100-detections")
    names = (folder / "voc.names").read_text().split()
    images = [
        (
            [
                found(from_inclusive(*map(float, r[2:])), float(r[1]), int(r[0]))
                for r in rows(folder / "detections" / f"{Path(sample.name).stem}.txt")
            ],
            [Truth(o.box, names.index(o.label), o.difficult) for o in sample.objects],
        )
        for sample in read_labelled(needs.data("voc2012-100"))
    ]
    assert check_against(folder / "expected.txt", names, images) == 61.39


def test_average_precision_by_hand():
    truths = [Truth(A, 0), Truth(B, 0), Truth(C, 0, difficult=True), Truth(ELSEWHERE, 1)]
    detections = [
        found(C, 0.95),  # difficult: neither a hit nor a miss
        found(A, 0.9),  # precision 1 at recall 1/2
        found(A, 0.8),  # a second claim
        found(ELSEWHERE, 0.7),  # the wrong class
        found((20, 0, 30, 5), 0.6),  # an IoU of exactly 0.5: precision 2/4 at recall 1
        found(A, 0.9, index=2),  # a class with nothing to find has no AP
    ]
    first, second = average_precisions([(detections, truths), ([], [])])
    assert (first.objects, first.ap, first.ap_11_point) == (2, 0.75, pytest.approx(8.5 / 11))
    assert (second.index, second.ap, second.ap_11_point) == (1, 0, 0)


@pytest.mark.parametrize(
    ("others", "share"),
    [
        ([found(A, 0.85), found((21, 0, 31, 10), 0.2), found(C, 0.15)], 1),
        ([found(A, 0.9)], 2 / 3),
        ([found(A, 0.9), found(A, 0.8), found(B, 0.3)], 4 / 5),
        ([found(A, 0.9, index=1), found(B, 0.3)], 1 / 2),
        ([found(A, 0.5), found(B, 0.3)], 1 / 2),
        ([], 0),
    ],
)
def test_agreement(others, share):
    assert np.mean(partners([found(A, 0.9), found(B, 0.3)], others)) == pytest.approx(share)


def left_half(scores=(0, 1), confidence=0.9):
    """An output with one box, which covers the image's left half."""
    cells = np.zeros((1, 1, 2, 7), np.float32)
    cells[0, 0, 0] = [0.5, 0.5, 0.5**0.5, 1, confidence, *scores]
    return cells


def test_agreement_of_outputs():
    same, other, faint = left_half(confidence=0.8), left_half((1, 0)), left_half(confidence=0.1)
    assert head_of(DETECTOR).agrees([left_half()], [same], SPEC) == (True, True)
    assert head_of(DETECTOR).agrees([left_half()], [other], SPEC) == (False, False)
    assert head_of(DETECTOR).agrees([faint], [faint], SPEC) == ()


def test_a_detector_scores_the_same_on_voc_and_yolo_labels(tmp_path):
    save_image(tmp_path / "voc/a.jpg")
    save_voc(
        tmp_path / "voc/a.xml",
        voc_object("dog", (1, 1, 20, 20)),
        voc_object("cat", (21, 1, 40, 20)),
    )
    save_image(tmp_path / "yolo/a.jpg")
    save_text(tmp_path / "yolo/a.txt", "0 0.25 0.5 0.5 1\n1 0.75 0.5 0.5 1")
    save_text(tmp_path / "yolo/classes.txt", "dog\ncat")  # not in the model's order
    for layout in ("voc", "yolo"):
        evaluation = prepare_evaluation(tmp_path / layout, DETECTOR, ["cat", "dog"], SPEC)
        score = evaluation.score(lambda image: [left_half()])
        assert (evaluation.head.metric, score.value, score.images) == ("map", 0.5, 1)
        assert [entry["ap"] for entry in score.details["classes"]] == [0, 1]


def test_top_1_and_top_5_with_ties_going_to_the_lower_index(tmp_path):
    for label in ("1", "2", "4", "6"):
        save_image(tmp_path / label / "a.jpg")
    evaluation = prepare_evaluation(tmp_path, HeadSpec("classifier", 7), None, SPEC)
    score = evaluation.score(lambda image: [np.array([[1, 3, 3, 1, 1, 1, 1]], np.float32)])
    assert (evaluation.head.metric, score.value, score.details["top5"], score.images) == (
        "top1",
        0.25,
        0.75,
        4,
    )


@pytest.mark.parametrize(
    ("folder", "head", "message"),
    [
        ("boxes", HeadSpec("classifier", 2), "has boxes or masks, but the model needs a class"),
        ("classes", DETECTOR, "the model is a detector"),
        ("boxes", DETECTOR, "labelled 'yak'"),
        ("empty", DETECTOR, "no objects to find"),
        ("classes", HeadSpec("raw"), "`head`"),
    ],
)
def test_data_that_does_not_suit_the_model_fails_before_any_image_is_read(
    folder, head, message, tmp_path
):
    for image in ("boxes/a.jpg", "empty/a.jpg", "classes/cat/a.jpg"):
        save_text(tmp_path / image, "never read")
    save_voc(tmp_path / "boxes/a.xml", voc_object("yak", (1, 1, 2, 2)))
    save_voc(tmp_path / "empty/a.xml")
    with pytest.raises(EdgeCNNError, match=message):
        prepare_evaluation(tmp_path / folder, head, ["cat", "dog"], SPEC)


def test_scoring_imports_no_framework():
    code = "import sys, edgecnn.evaluation; print({'torch', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def segmenter_outputs(seed, items):
    """Boxes all over an input of 32×32, some beyond its edges, with blotchy masks."""
    rng = np.random.default_rng(seed)
    places, sizes = rng.uniform(0, 32, (2, items)), rng.uniform(4, 30, (2, items))
    rows = [places, sizes, rng.uniform(0.1, 0.9, (2, items)), rng.normal(1, 1, (3, items))]
    rows[0][:, 0], rows[1][:, 0], rows[2][:, 0], rows[3][:, 0] = 16, 40, 1, (0, 0, 1)  # all pixels
    prototypes = rng.normal(0, 1, (1, 3, 8, 8))
    prototypes[0, 2] = 1
    return [np.float32(np.concatenate(rows)[None]), np.float32(prototypes)]


def test_packed_masks_score_as_whole_ones_do_in_pycocotools():
    from pycocotools import coco, cocoeval
    from pycocotools import mask as masks

    head, spec, size = head_of(HeadSpec("yolo-segment", 2)), Preprocessing(32, 32), (61, 47)
    examples, truths, answers = [], [], []
    for image in range(1, 4):
        outputs, objects = segmenter_outputs(image, 60), []
        whole = head.decode(outputs, spec, size, Limits(300, 0.001))
        packed = replace(head, packs=True).decode(outputs, spec, size, Limits(300, 0.001))
        for number, each in enumerate(whole):
            overlap = (each.mask & whole[1].mask).sum(), (each.mask | whole[1].mask).sum()
            assert packed[number].overlap(packed[1]) == overlap
            own, moved = (np.roll(each.mask, shift, 1) for shift in (0, number % 4))
            entry = {"image_id": image, "category_id": each.index}
            encoded = masks.encode(np.asfortranarray(own, np.uint8))
            answers.append(entry | {"segmentation": encoded, "score": each.score})
            if number % 3 == 0:
                crowd, outline = number == 9, run_lengths(moved)
                objects.append(Truth(each.box, each.index, crowd, crowd, outline=outline))
                entry |= {"id": len(truths) + 1, "iscrowd": int(crowd), "area": 1}
                truths.append(entry | {"segmentation": outline})
        examples.append(Example(outputs, size, None, objects))

    data = coco.COCO()
    images = [{"id": n, "width": size[0], "height": size[1]} for n in range(1, 4)]
    data.dataset = {"images": images, "annotations": truths, "categories": [{"id": 0}, {"id": 1}]}
    data.dataset["info"] = {}
    data.createIndex()
    judge = cocoeval.COCOeval(data, data.loadRes(answers), "segm")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    score = head.score(examples, spec, None)
    assert 0.1 < judge.stats[0] < judge.stats[1] < 0.9
    assert (score.details["mask_map50_95"], score.value) == pytest.approx(judge.stats[:2], 1e-9)


def test_a_photos_masks_are_not_all_in_memory_at_once():
    head, spec, size = head_of(HeadSpec("yolo-segment", 2)), Preprocessing(32, 32), (1000, 750)
    run = Run(head, segmenter_outputs(0, 100), spec)
    truth = Truth((0, 0, 500, 500), 0, outline=[[0, 0, 500, 0, 500, 500]])
    assert len(head.decode(run.outputs, spec, (8, 6), Limits(300, 0.001))) > 60
    head.score([Example(run.outputs, (8, 6), None, [truth])], spec, None)  # which does the imports
    tracemalloc.start()
    head.score([Example(run.outputs, size, None, [truth])], spec, None)
    assert all(head.agrees_across(run, run, size))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * size[0] * size[1]


@pytest.mark.parametrize(("other", "pixels"), [(0, [8, 24]), (1, [8, 16])])
def test_white_is_void_in_every_mask_or_in_none(tmp_path, other, pixels):
    """One mask is half white and half black. The other is all white, or all of class 1."""
    for name, mask in (("a", [[0, 0, 255, 255]] * 4), ("b", [[other or 255] * 4] * 4)):
        save_image(tmp_path / "images" / f"{name}.png", (4, 4))
        (tmp_path / "masks").mkdir(exist_ok=True)
        Image.fromarray(np.uint8(mask)).save(tmp_path / "masks" / f"{name}.png")
    evaluation = prepare_evaluation(tmp_path, HeadSpec("segmentation", 2), None, SPEC)
    score = evaluation.score(lambda x: [np.zeros((1, 2, 8, 8), np.float32)])
    assert [row["pixels"] for row in score.details["classes"]] == pixels


def test_the_hash_of_a_data_set_follows_its_content_alone(tmp_path):
    def hashed(folder, *files):
        for name, grey in files:
            save_image(tmp_path / folder / name, colour=(grey,) * 3)
        return prepare_evaluation(tmp_path / folder, HeadSpec("classifier", 2), None, SPEC).sha256

    first = hashed("first", ("0/a.png", 1), ("0/b.png", 2), ("1/c.png", 3))
    assert hashed("renamed", ("0/y.png", 1), ("0/x.png", 2), ("1/z.png", 3)) == first
    assert hashed("relabelled", ("0/a.png", 1), ("1/b.png", 2), ("1/c.png", 3)) != first
    assert hashed("repainted", ("0/a.png", 1), ("0/b.png", 2), ("1/c.png", 4)) != first


def test_a_segmenter_without_outlines_says_what_is_scored(tmp_path, caplog):
    save_image(tmp_path / "images/a.png")
    save_text(tmp_path / "labels/a.txt", "0 .5 .5 .2 .2")
    prepare_evaluation(tmp_path, HeadSpec("yolo-segment", 1), None, SPEC)
    assert "only the boxes are scored" in caplog.text
