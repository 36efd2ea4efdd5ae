"""A head is taken only on evidence, and only if its boxes make sense."""

import numpy as np
import onnx
import pytest
from onnx_models import Net
from pictures import picture_folder
from PIL import Image

from edgecnn import EdgeCNNError
from edgecnn.export import export_model
from edgecnn.runtime import load

WIDTH, HEIGHT, CELL = 96, 64, 8
X, Y = (side.ravel() + CELL / 2 for side in np.meshgrid(range(0, 96, CELL), range(0, 64, CELL)))
PIXELS = np.stack([X, Y, 0 * X + 16, 0 * X + 8])
CORNERS = np.stack([X - 8, Y - 4, X + 8, Y + 4])
SIZES = np.array([[WIDTH], [HEIGHT]] * 2)
RED = [64 + 4 - 8, 16, 64 + 4 + 8, 24]  # the box of the cell that is red in the scene


@pytest.fixture
def export(tmp_path):
    def export(net, *outputs, target="onnx", **options):
        file = net.save(tmp_path / "net.onnx", *outputs)
        return export_model(file, target, tmp_path / "out", effort="fast", **options)

    return export


@pytest.mark.parametrize(
    ("size", "last", "options", "head"),
    [
        (256, "Identity", {}, "raw"),
        (3, "Identity", {}, "raw"),
        (4, "Sigmoid", {}, "raw"),
        (256, "LpNormalization", {}, "embedding"),
        (256, "Softmax", {}, "classifier"),
        (10, "LogSoftmax", {}, "classifier"),
        (2, "Identity", {"labels": ["cat", "dog"]}, "classifier"),
    ],
)
def test_a_vector_is_a_classifier_only_on_evidence(export, size, last, options, head):
    net = Net()
    y = getattr(net, last)(net.dense(net.conv("x", 4), size))
    assert export(net, y, **options).manifest.head.kind == head


@pytest.mark.parametrize(("name", "head"), [("logits", "classifier"), ("Embeddings", "embedding")])
def test_an_outputs_name_is_evidence(export, name, head):
    net = Net()
    net.dense("x", 32)
    net.nodes[-1].output[0] = name
    assert export(net, name).manifest.head.kind == head


def test_labelled_images_do_not_make_an_embedding_a_classifier(export, tmp_path):
    for label in range(2):
        picture_folder(tmp_path / "data" / str(label), 8, first=10 * label)
    net = Net()
    y = net.dense("x", 256)
    with pytest.raises(EdgeCNNError, match=r"by chance.*`head=embedding`"):
        export(net, y, eval=tmp_path / "data")
    assert export(net, y, eval=tmp_path / "data", head="embedding").manifest.verification.accuracy


def detector(head, boxes, local=True):
    """It finds red cells, and gives them those `boxes`."""
    net = Net((1, 3, HEIGHT, WIDTH))
    cells = net.AveragePool("x", kernel_shape=[CELL] * 2, strides=[CELL] * 2)
    if not local:
        cells = net.Add(net.GlobalAveragePool("x"), np.zeros((1, 1, 8, 12)))
    logits = net.Conv(cells, np.reshape([12.0, -12, -12], (1, 3, 1, 1)), np.array([-6.0]))
    scores = net.Sigmoid(net.Reshape(logits, np.array([1, 1, -1])))
    boxes = net.Add(net.Mul(scores, 1e-3), boxes[None])
    if head == "yolov8":
        return net, net.Concat(boxes, scores, axis=1)
    if head == "yolov5":
        return net, net.Transpose(net.Concat(boxes, scores, scores, axis=1), perm=[0, 2, 1])
    return net, *(net.Transpose(y, perm=[0, 2, 1]) for y in (boxes, scores))


def found(bundle):
    scene = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    scene[16:24, 64:72, 0] = 255
    [detection] = load(bundle).predict(Image.fromarray(scene))
    return list(detection.box)


@pytest.mark.parametrize("head", ["yolov5", "yolov8", "ssd"])
@pytest.mark.parametrize(
    "boxes",
    [PIXELS, PIXELS / SIZES, CORNERS, PIXELS[[1, 0, 3, 2]], (CORNERS / SIZES)[[1, 0, 3, 2]]],
    ids=["pixels", "fractions", "corners", "y-first", "tensorflow"],
)
def test_the_form_of_the_boxes_is_measured(export, head, boxes):
    bundle = export(*detector(head, boxes), head=head)
    assert found(bundle) == pytest.approx(RED, abs=0.2)


def test_the_form_holds_in_int8(export, tmp_path):
    photos = picture_folder(tmp_path / "photos", 8, (HEIGHT, WIDTH))
    for number in range(8):
        scene = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        scene[:32, 8 * number : 8 * number + 8, 0] = 255
        Image.fromarray(scene).save(photos / f"red{number}.png")
    net = detector("yolov5", (PIXELS / SIZES)[[1, 0, 3, 2]])
    assert found(export(*net, head="yolov5", target="arm", calib=photos)) == pytest.approx(
        RED, abs=0.6
    )


@pytest.mark.parametrize(
    ("boxes", "fault"),
    [
        (0 * PIXELS + [[0.5], [0.5], [1], [1]], "top left corner"),
        (np.vstack([PIXELS[:2], PIXELS[2:] / 20]), "specks"),
        (PIXELS * [[1], [1], [-1], [1]], "negative"),
        (PIXELS * 5, "outside"),
    ],
)
def test_boxes_that_make_no_sense_are_refused_and_never_advised(export, boxes, fault):
    with pytest.raises(EdgeCNNError, match=f"boxes make no sense: .*{fault}"):
        export(*detector("yolov5", boxes), head="yolov5")
    with pytest.raises(EdgeCNNError, match=r"Use `head=raw`\.$"):
        export(*detector("yolov5", boxes), head="ssd")


def test_a_head_that_is_advised_works(export):
    with pytest.raises(EdgeCNNError, match="Use `head=yolov5` or"):
        export(*detector("yolov5", PIXELS), head="ssd")


def test_tensorflows_order_is_asked_for_where_it_cannot_be_measured(tmp_path):
    net, *outputs = detector("ssd", (CORNERS / SIZES)[[1, 0, 3, 2]][:, 32:33].repeat(96, 1), False)
    model = net.model(*outputs)
    model.producer_name = "tf2onnx"
    onnx.save(onnx.shape_inference.infer_shapes(model), file := tmp_path / "net.onnx")
    with pytest.raises(EdgeCNNError, match="`box_order=yx`"):
        export_model(file, "onnx", tmp_path / "out", head="ssd")
    red = np.full((HEIGHT, WIDTH, 3), (255, 0, 0), np.uint8)
    bundle = export_model(file, "onnx", tmp_path / "out", head="ssd", box_order="yx")
    assert list(load(bundle).predict(red)[0].box) == pytest.approx(RED, abs=0.2)
    with pytest.raises(EdgeCNNError, match="does not apply to the head 'raw'"):
        export_model(file, "onnx", tmp_path / "out", head="raw", box_order="yx")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0 red\n1 green\n2 dark blue\n", "red,green,dark blue"),
        ("\ufeff2\tblue\r\n0\tred\r\n", "red,1,blue"),
        ("0: red\n1: green\n", "red,green,2"),
        ("1,red\n2,green\n3,blue\n", "red,green,blue"),
        ("1 green\n2 blue\n", "0,green,blue"),
        ("0 Class 1\n1 Class 2\n2 Class 3\n", "Class 1,Class 2,Class 3"),
        ("30 zone\n50 limit\n70 road\n", "30 zone,50 limit,70 road"),
        ("1 star\n2 stars\n3 stars\n", "1 star,2 stars,3 stars"),
        ("2\n1\n0\n", "2,1,0"),
        ("0 red\n1 green\n7 blue\n", "classes end at 2"),
        ("0 red\n0 green\n1 blue\n", "class 0 both 'red' and 'green'"),
    ],
)
def test_numbered_labels(export, tmp_path, text, names):
    (file := tmp_path / "labels.txt").write_bytes(text.encode())
    net = Net()
    y = net.dense("x", 3)
    if "," in names:
        assert export(net, y, labels=file).manifest.labels == tuple(names.split(","))
    else:
        with pytest.raises(EdgeCNNError, match=names):
            export(net, y, labels=file)
