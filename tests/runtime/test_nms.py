import sys
import threading

import numpy as np
import pytest
import torch
import torchvision

from edgecnn.core.errors import UsageError
from edgecnn.runtime import nms

BOXES = [
    (10, 10, 50, 50),
    (12, 14, 52, 54),
    (14, 17, 54, 57),
    (100, 100, 140, 140),
    (104, 105, 144, 145),
]
SCORES = [0.9, 0.8, 0.6, 0.85, 0.7]
UNIT = (0, 0, 1, 1)


def torchvision_by_class(boxes, scores, iou, classes=None):
    classes = np.zeros(len(boxes)) if classes is None else classes
    kept = []
    for members in (np.flatnonzero(classes == label) for label in np.unique(classes)):
        tensors = torch.from_numpy(boxes[members]), torch.from_numpy(scores[members])
        kept += members[torchvision.ops.nms(*tensors, iou).numpy()].tolist()
    return sorted(kept, key=lambda index: (-scores[index], index))


def scene(rng, count):
    """Half of the scenes have whole coordinates and few scores, and so ties of both kinds."""
    objects = rng.integers(1, count + 1)
    owner = rng.integers(objects, size=count)
    sizes = rng.uniform(4, 200, (objects, 2))[owner] * rng.uniform(0.7, 1.3, (count, 2))
    centres = rng.uniform(0, 640, (objects, 2))[owner] + sizes * rng.normal(0, 0.1, (count, 2))
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]) + rng.choice([0, -500, 4000])
    scores = rng.random(count)
    if rng.random() < 0.5:
        boxes, scores = np.round(boxes / 16), np.round(scores * rng.choice([1, 8, 255]))
    else:
        boxes /= rng.choice([1, 640])
    return boxes.astype(np.float32), scores.astype(np.float32)


@pytest.mark.parametrize(("scenes", "most"), [(3000, 300), (300, 3000), (4, 30000)])
def test_equals_torchvision(scenes, most):
    for seed in range(scenes):
        rng = np.random.default_rng([most, seed])
        boxes, scores = scene(rng, count := rng.integers(most // 100, most))
        iou = float(rng.choice([0, 0.1, 0.2, 0.25, 1 / 3, 0.4, 0.45, 0.5, 0.6, 0.7, 0.9, 1]))
        classes = rng.integers(rng.choice([2, 20]), size=count) if seed % 3 == 0 else None
        expected = torchvision_by_class(boxes, scores, iou, classes)
        assert nms(boxes, scores, iou, classes).tolist() == expected, seed


def test_worked_example():
    assert nms(BOXES, SCORES, 0.5).tolist() == [0, 3]
    assert nms(BOXES, SCORES, 0.7).tolist() == [0, 3, 4, 2]


def test_the_lower_index_wins_a_tie():
    assert nms([UNIT] * 500, [0.5] + [1] * 499, 0.5).tolist() == [1]
    assert nms([UNIT, UNIT], [-0.0, 0.0], 0.5).tolist() == [0]


def test_only_an_iou_above_the_threshold_suppresses():
    boxes = [(0, 0, 2, 1), UNIT]
    assert nms(boxes, [2, 1], 0.5).tolist() == [0, 1]
    assert nms(boxes, [2, 1], 0.4999999999).tolist() == [0]


def test_a_suppressed_box_suppresses_nothing():
    assert nms([(0, 0, 10, 1), (3, 0, 13, 1), (6, 0, 16, 1)], [3, 2, 1], 0.5).tolist() == [0, 2]


@pytest.mark.parametrize("origin", [4000, -4000])
@pytest.mark.parametrize("label", [999, -1, 2**40])
def test_a_high_class_is_like_class_zero(origin, label):
    boxes, scores = scene(np.random.default_rng(1), 400)
    boxes = boxes / 100 + origin
    expected = torchvision_by_class(boxes, scores, 0.5)
    both = nms(np.tile(boxes, (2, 1)), np.tile(scores, 2), 0.5, np.repeat([0, label], 400))
    assert both[both < 400].tolist() == expected == (both[both >= 400] - 400).tolist()


@pytest.mark.parametrize(
    "odd", [(0, 0, np.nan, 1), (-np.inf, 0, np.inf, 1), (0, 0, 0, 1), (1, 1, 0, 0), (1, 0, 0, 1)]
)
def test_an_odd_box_is_kept_and_suppresses_nothing(odd):
    assert nms([odd, UNIT, odd], [3, 2, 1], 0).tolist() == [0, 1, 2]


def test_a_nan_score_is_dropped_and_infinite_ones_are_ranked():
    assert nms([UNIT] * 2, [np.nan, 0], 0.5).tolist() == [1]
    assert nms([UNIT] * 3, [-np.inf, 0, np.inf], 1).tolist() == [2, 1, 0]


@pytest.mark.parametrize("boxes", [[], np.zeros((0, 4), np.float32)])
@pytest.mark.parametrize("classes", [None, []])
def test_no_boxes(boxes, classes):
    kept = nms(boxes, np.zeros(0, np.float32), 0.5, classes)
    assert kept.shape == (0,) and kept.dtype == np.int64


def unaligned(values):
    array = np.float32(values)
    return np.frombuffer(b"\0" + array.tobytes(), np.float32, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.float64,
        np.float16,
        np.uint8,
        np.int64,
        torch.tensor,
        unaligned,
        lambda values: np.array(values, ">f4"),
        lambda values: np.asfortranarray(values, np.float32),
        lambda values: np.float32(values).repeat(2, -1)[..., ::2],
        lambda values: np.float32(values[::-1])[::-1],
    ],
)
def test_takes_any_array(form):
    scores, classes = form([90, 80, 60, 85, 70]), form([1, 2, 1, 0, 0])
    assert nms(form(BOXES), scores, np.float32(0.5), classes).tolist() == [0, 3, 1]


@pytest.mark.parametrize("classes", [["a", "b"], [0.25, 0.5], [0, 2**32], [True, False]])
def test_classes_only_have_to_differ(classes):
    assert nms(np.float32([UNIT] * 2), np.float32([2, 1]), 0.5, np.array(classes)).size == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((5, 5), np.float32), SCORES, 0.5), r"boxes must be \[N, 4\].*\[5, 5\]"),
        (([(1, 2, 3, 4), (1, 2)], [1, 2], 0.5), "boxes must be an array of numbers"),
        ((BOXES, SCORES[:4], 0.5), r"scores must be \[5\].*\[4\]"),
        ((BOXES, SCORES, 0.5, [0]), r"classes must be \[5\]"),
        ((np.float32(BOXES), np.float32(SCORES), 50), "from 0 to 1"),
        ((np.float32(BOXES), np.float32(SCORES), -1), "from 0 to 1"),
        ((BOXES, SCORES, np.nan), "from 0 to 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        nms(*arguments)


def test_other_threads_run_meanwhile():
    boxes, scores = scene(np.random.default_rng(0), 20000)
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # from here on, the thread runs only if the GIL is given up
    try:
        go.set()
        assert any(nms(boxes, scores, 0.5).size and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()
