"""The models and pictures that the recorded commands were given. Never change what they hold.

The models tell colours apart by wide margins, so that every CPU's int8 kernels agree.
"""

import numpy as np
import onnx
from onnx_models import Net
from PIL import Image

COLOURS = ("red", "green", "blue")
SHAPE = (1, 3, 16, 16)


def write_inputs(folder):
    for build in (_classifier, _fragile, _yolov8, _yolov1, _raw, _separable):
        net = Net(SHAPE)
        net.metadata = {}
        net.save(folder / f"{build.__name__[1:]}.onnx", *build(net))
    dynamic = onnx.load(folder / "classifier.onnx")
    del dynamic.graph.value_info[:]
    for axis in dynamic.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_param = "side"
    onnx.save(dynamic, folder / "dynamic.onnx")

    (folder / "labels.txt").write_text("\n".join(COLOURS))
    scene = np.zeros((32, 64, 3), np.uint8)
    scene[:, :16, 0] = 80
    scene[:8, 16:32, 0], scene[8:16, 16:32, 0] = 255, 190
    scene[16:24, 32:48, 2], scene[24:, 32:48, 2] = 200, 160
    Image.fromarray(scene).save(folder / "scene.png")
    (folder / "broken.png").write_text("not a picture")
    _tints(folder / "tints")
    _squares(folder / "squares")


def batch():
    return np.sin(np.arange(np.prod(SHAPE), dtype=np.float32) / 70).reshape(SHAPE) ** 2


def _colour_maps(net, x, cell):
    """For each cell and colour, how far that colour outweighs the other two."""
    contrast = (2 * np.eye(3) - 1)[..., None, None] * np.ones((cell, cell)) / cell**2
    return net.Conv(x, contrast, np.zeros(3), strides=[cell, cell])


def _colour_scores(net):
    return net.Sigmoid(net.Sub(net.Mul(_colour_maps(net, "x", 4), [10.0, 9.0, 8.0, 7.0]), 5.0))


def _classifier(net, x="x"):
    means = net.Flatten(net.GlobalAveragePool(_colour_maps(net, x, 2)))
    return [net.Gemm(means, 2 * np.eye(3), np.zeros(3))]


def _fragile(net):
    """int8 cannot hold values on top of 3000, so --max-drop must keep layers in float."""
    same = np.eye(3).reshape(3, 3, 1, 1)
    x = net.Relu(net.Conv("x", same, np.zeros(3)))
    x = net.Conv(net.Conv(x, same, np.full(3, 3000.0)), same, np.full(3, -3000.0))
    return _classifier(net, net.Relu(net.Conv(net.Relu(x), same, np.zeros(3))))


def _yolov8(net):
    centres = np.stack(np.meshgrid(np.arange(2.0, 16, 4), np.arange(2.0, 16, 4))).reshape(1, 2, 16)
    boxes = np.concatenate([centres, np.full((1, 2, 16), 4.0)], 1)
    return [net.Concat(boxes, net.Reshape(_colour_scores(net), [1, 3, 16]), axis=1)]


def _yolov1(net):
    boxes = np.tile([0.5, 0.5, 0.5, 0.5, 0.95], (1, 4, 4, 1))
    return [net.Concat(boxes, net.Transpose(_colour_scores(net), perm=[0, 2, 3, 1]), axis=3)]


def _raw(net):
    return [_colour_maps(net, "x", 8), *_classifier(net)]


def _separable(net):
    x = net.Relu(net.conv(net.Relu(net.conv("x", 4)), 4, group=4))
    return [net.dense(net.Relu(net.conv(x, 4, 1)), 3)]


def _tints(folder):
    """Class folders in splits of different sizes, so that a count tells which one was read."""
    rng = np.random.RandomState(0)
    for split, count in (("train", 6), ("val", 3), ("test", 4), ("extra", 5)):
        for index, colour in enumerate(COLOURS):
            (folder / split / colour).mkdir(parents=True)
            for number in range(count):
                pixels = rng.randint(0, 60, (16, 16, 3))
                pixels[..., index] += rng.randint(60, 196)
                pixels[5 * index : 5 * index + 5] //= 3  # for a model that sees only grey
                Image.fromarray(np.uint8(pixels)).save(folder / split / colour / f"{number}.png")


def _squares(folder):
    """YOLO labels, with a square of each colour in each picture."""
    rng = np.random.RandomState(0)
    folder.mkdir()
    (folder / "classes.txt").write_text("\n".join(COLOURS))
    for number in range(16):
        pixels, lines = rng.randint(0, 8, (16, 16, 3)), []
        for index, cell in enumerate(rng.permutation(16)[:3]):
            y, x = 4 * (cell // 4), 4 * (cell % 4)
            pixels[y : y + 4, x : x + 4, index] = 255
            lines.append(f"{index} {(x + 2) / 16} {(y + 2) / 16} 0.25 0.25\n")
        Image.fromarray(np.uint8(pixels)).save(folder / f"{number}.png")
        (folder / f"{number}.txt").write_text("".join(lines))
