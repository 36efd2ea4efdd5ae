import needs
import numpy as np
import pytest
import torch
import torchvision

from edgecnn.board.outputs import OutputMap
from edgecnn.board.spec import HeadSpec, Preprocessing, Tensor
from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.runtime.answers import Detection, Limits
from edgecnn.runtime.heads import head_of
from edgecnn.runtime.preprocess import preprocess

SQUARE = Preprocessing(64, 64)
YOLOV1 = HeadSpec("yolov1", 4, grid=(3, 5), boxes=2)


def decode_detections(outputs, head, spec, labels, width, height, **limits):
    outputs = [np.float32(y) for y in outputs]
    decode = head_of(head).decoder(OutputMap.of_floats(outputs), spec, labels)
    return decode(outputs, (width, height), Limits(**limits))


def as_rows(detections):
    return np.array([(*each.box, each.index, each.score) for each in detections])


def corners(centres_and_sizes):
    return torchvision.ops.box_convert(torch.tensor(centres_and_sizes), "cxcywh", "xyxy").numpy()


def test_yolov8_equals_numpy_and_torchvision():
    rng = np.random.default_rng(0)
    output = np.vstack([rng.uniform(8, 56, (4, 999)), rng.random((7, 999)) ** 8]).astype(np.float32)
    scores, labels, boxes = output[4:].max(0), output[4:].argmax(0), corners(output[:4].T)
    kept = torchvision.ops.batched_nms(*map(torch.tensor, (boxes, scores, labels)), 0.45).numpy()
    kept = kept[scores[kept] >= 0.3]
    expected = np.column_stack([(boxes * (2, 3, 2, 3)).clip(0, (128, 192) * 2), labels, scores])

    arguments = [output[None]], HeadSpec("yolov8", 7), SQUARE, None
    found = decode_detections(*arguments, width=128, height=192, score=0.3, iou=0.45)
    assert len(found) > 50
    np.testing.assert_allclose(as_rows(found), expected[kept], atol=1e-4)
    assert decode_detections(*arguments, width=128, height=192, iou=0.45, top=3) == found[:3]


def test_yolov1_in_the_papers_layout_and_in_darknets():
    cells = np.zeros((3, 5, 14), np.float32)
    cells[1, 3, 5:] = (0.5, 0.25, 0.5, 0.5, 0.5, 0, 1, 0, 0.5)
    boxes = cells[..., :10].reshape(15, 2, 5)
    blocks = np.concatenate([cells[..., 10:], boxes[..., 4], boxes[..., :4]], None)
    darknet = HeadSpec("yolov1-darknet", 4, grid=(3, 5), boxes=2)
    for output, head in ((cells, YOLOV1), (blocks, darknet)):
        first, second = decode_detections([output], head, SQUARE, "abcd", width=200, height=120)
        assert first.box == pytest.approx((115, 35, 165, 65))
        assert (first, second) == (
            Detection(first.box, 1, "b", 0.5),
            Detection(first.box, 3, "d", 0.25),
        )


def test_yolov1_equals_darknets_own_decoding():
    folder = needs.data("darknet-mini")
    theirs, head = (
        np.load(folder / "detections.npy"),
        HeadSpec("yolov1-darknet", 4, False, (4, 4), 3),
    )
    boxes = (corners(theirs[:, :4]) * (300, 200, 300, 200)).clip(0, (300, 200, 300, 200))
    row, label = np.nonzero(theirs[:, 5:] > 0)
    expected = np.column_stack([boxes[row], label, theirs[row, 5 + label]])
    outputs, spec = [np.load(folder / "output.npy")], Preprocessing(56, 56)
    found = decode_detections(outputs, head, spec, None, width=300, height=200, score=1e-30, iou=1)
    assert len(found) > 20
    np.testing.assert_allclose(as_rows(found), expected[np.argsort(-expected[:, 5])], atol=1e-4)


@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
@pytest.mark.parametrize(("width", "height"), [(300, 200), (201, 333)])
def test_a_box_comes_back_to_where_its_pixels_came_from(resize, width, height):
    spec = Preprocessing(480, 640, 1, resize, 0.9, pad_value=0)
    pixels = np.zeros((height, width), np.uint8)
    pixels[110:150, 90:120] = 255
    ys, xs = np.nonzero(preprocess(pixels, spec)[0, 0] > 0.5)
    low, high = np.array([xs.min(), ys.min()]), np.array([xs.max(), ys.max()]) + 1
    output = np.array([*(low + high) / 2, *(high - low), 1])[None, :, None]
    (found,) = decode_detections(
        [output], HeadSpec("yolov8", 1), spec, None, width=width, height=height
    )
    assert found.box == pytest.approx((90, 110, 120, 150), abs=0.5)


@pytest.mark.parametrize(
    ("head", "shape"), [(HeadSpec("yolov8", 3), (1, 7, 500)), (YOLOV1, (1, 3, 5, 14))]
)
def test_int8_gives_what_its_floats_give(head, shape):
    tensor = Tensor("", shape, "int8", False, 0.004, -120)
    stored = np.random.default_rng(0).integers(-128, 128, shape, dtype=np.int8)
    real, decoder = (
        tensor.decode(stored),
        head_of(head).decoder(OutputMap.uncut([tensor]), SQUARE, None),
    )
    exact = decoder([stored], (99, 77), Limits(score=0))[10].score
    for score in (0, 0.25, exact, float(np.nextafter(np.float32(exact), np.float32(0)))):
        expected = decode_detections([real], head, SQUARE, None, width=99, height=77, score=score)
        assert len(expected) > 10
        assert decoder([stored], (99, 77), Limits(score=score)) == expected


@pytest.mark.parametrize("softmax", [False, True])
def test_top_classes_equal_torch(softmax):
    tensor = Tensor("", (1, 1000), "int8", False, 0.3, 7)
    stored = np.random.default_rng(0).integers(-128, 128, tensor.shape, dtype=np.int8)
    real = torch.from_numpy(tensor.decode(stored)[0])
    scores, order = (real.softmax(0) if softmax else real).sort(descending=True, stable=True)
    decoder = head_of(HeadSpec("classifier", 1000, softmax)).decoder(
        OutputMap.uncut([tensor]), SQUARE, None
    )
    for top in (1, 5, 2000):
        found = decoder([stored], (1, 1), Limits(top))
        assert [each.index for each in found] == order[:top].tolist()
        np.testing.assert_allclose([each.score for each in found], scores[:top], rtol=1e-5)


def test_an_output_of_another_shape_is_named():
    with pytest.raises(EdgeCNNError, match=r"shape \[3, 5, 15\] as a yolov1 head"):
        decode_detections([np.zeros((3, 5, 15))], YOLOV1, SQUARE, None, width=9, height=9)


@pytest.mark.parametrize("limit", [{"score": 25}, {"score": np.nan}, {"iou": 45}, {"top": 0}])
def test_limits_are_checked(limit):
    with pytest.raises(UsageError, match="must be"):
        decode_detections([np.zeros(210)], YOLOV1, SQUARE, None, width=9, height=9, **limit)
