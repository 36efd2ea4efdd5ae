"""Everything around the model, from a 1280×720 frame to the answer, on one thread.

    pip install -r benchmarks/requirements/processing.txt
    python benchmarks/processing.py

The model is left out: each contender makes the input, and then decodes the same stored output.
edgecnn is timed through `Model.predict`, against the usual Pillow, numpy and torchvision code and
against OpenCV with numpy. OpenCV does not antialias, so where the weights were trained with
Pillow's filters it does less work, and gives the model a different tensor.
"""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from nms import IOU, clusters, duration, race  # isort: skip  # first: it limits the threads

import cv2
import numpy as np
import torch
import torchvision
from PIL import Image
from rich.console import Console
from rich.table import Table
from torchvision import transforms

from edgecnn.board.outputs import OutputMap, Piece, SourceOutput
from edgecnn.board.spec import HeadSpec, Preprocessing, Tensor
from edgecnn.core.arrays import Array
from edgecnn.runtime import Model

WIDTH, HEIGHT = 1280, 720
SCORE = 0.25
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Job:
    spec: Preprocessing
    head: HeadSpec
    input: Tensor
    outputs: OutputMap
    stored: list[Array]

    def real(self) -> list[Array]:
        pairs = zip(self.outputs.tensors, self.stored, strict=True)
        return [(tensor.decode(y) if tensor.scale else y)[0] for tensor, y in pairs]


def job(spec: Preprocessing, head: HeadSpec, real: Array, int8: bool) -> Job:
    """Float tensors are NCHW, as for OpenVINO and TensorRT. int8 ones are NHWC, as for TFLite."""
    if not int8:
        return Job(spec, head, Tensor("in", spec.shape), OutputMap.of_floats([real]), [real])
    scale, zero_point = (0.1, 0) if head.kind == "classifier" else (1 / 255, -128)
    whole = Tensor("out", real.shape, "int8", False, scale, zero_point)
    outputs = OutputMap.uncut([whole])
    if head.kind == "yolov8":
        boxes = replace(whole, shape=real[:, :4].shape, scale=640 / 255)
        pieces = Piece(0, ((0, 4, 1),), 1), Piece(1, ((4, real.shape[1], 1),), 1)
        tensors = boxes, replace(whole, shape=real[:, 4:].shape)
        outputs = OutputMap(tensors, (SourceOutput("out", real.shape, pieces, 1),))
    stored = list(map(Tensor.encode, outputs.tensors, outputs.cut([real])))
    return Job(spec, head, Tensor("in", spec.shape, "int8", True, 0.02, -14), outputs, stored)


def classifier(interpolation: str, crop_fraction: float, int8: bool) -> Job:
    spec = Preprocessing(224, 224, 3, "crop", crop_fraction, interpolation, mean=MEAN, std=STD)
    logits = np.random.default_rng(0).normal(0, 2, (1, 1000)).astype(np.float32)
    return job(spec, HeadSpec("classifier", 1000, softmax=True), logits, int8)


def yolov1(interpolation: str, int8: bool) -> Job:
    rng = np.random.default_rng(0)
    cells = rng.uniform(0.2, 0.7, (1, 7, 7, 30))
    cells[..., [4, 9]] = rng.random((7, 7, 2)) ** 6
    cells[..., 10:] = rng.dirichlet([0.03] * 20, (7, 7))
    spec = Preprocessing(448, 448, interpolation=interpolation)
    return job(spec, HeadSpec("yolov1", 20, grid=(7, 7), boxes=2), cells.astype(np.float32), int8)


def yolov8(int8: bool) -> Job:
    """200 of the 8,400 boxes pass the threshold, around 15 objects."""
    rng = np.random.default_rng(0)
    output = np.vstack([rng.uniform(16, 600, (4, 8400)), rng.uniform(0, 0.01, (80, 8400))])
    scene, columns = clusters(200, 15, rng), rng.permutation(8400)[:200]
    low, high = scene.boxes.T[:2].clip(0), scene.boxes.T[2:].clip(0, 640)
    output[:4, columns] = np.vstack([(low + high) / 2, high - low])
    output[4 + rng.integers(2, size=200) * 56, columns] = rng.uniform(0.3, 0.95, 200)
    spec = Preprocessing(640, 640, resize="letterbox", interpolation="opencv-linear")
    return job(spec, HeadSpec("yolov8", 80), output[None].astype(np.float32), int8)


JOBS = {
    "classifier, 224, bilinear crop": partial(classifier, "bilinear", 0.875),
    "classifier, 224, bicubic crop": partial(classifier, "bicubic", 0.95),
    "YOLOv1, 448, bilinear": partial(yolov1, "bilinear"),
    "YOLOv1, 448, darknet's filter": partial(yolov1, "darknet"),
    "YOLOv8, 640, letterbox": yolov8,
}


def edgecnn_model(job: Job) -> Model:
    manifest = SimpleNamespace(
        preprocessing=job.spec,
        frame=job.spec,
        head=job.head,
        input=job.input,
        sample_outputs=job.outputs,
        labels=None,
        batch=1,
    )
    engine: Any = SimpleNamespace(
        bundle=SimpleNamespace(manifest=manifest), run=lambda _: job.stored
    )
    return Model(engine)


def candidates(job: Job) -> tuple[Array, Array, Array]:
    """Centres and sizes, scores and classes, the way numpy is commonly used for this."""
    output, *more = job.real()
    if job.head.kind == "yolov8":
        classes = more[0] if more else output[4:]
        scores = classes.max(0)
        passing = scores >= SCORE
        return output[:4, passing].T, scores[passing], classes[:, passing].argmax(0)
    boxes = output[..., :10].reshape(7, 7, 2, 5)
    scores = boxes[..., 4:] * output[:, :, None, 10:]
    row, column, box, label = np.nonzero(scores >= SCORE)
    x, y, root_w, root_h, _ = boxes[row, column, box].T
    found = np.stack([(x + column) / 7, (y + row) / 7, root_w**2, root_h**2], 1) * 448
    return found.astype(np.float32), scores[row, column, box, label], label


def to_frame(job: Job, corners: Array) -> Array:
    if job.spec.resize == "letterbox":
        corners = (corners - (0, 140, 0, 140)) * 2
    else:
        corners = corners * np.tile((WIDTH / 448, HEIGHT / 448), 2)
    return corners.clip(0, (WIDTH, HEIGHT) * 2)


def best_classes(job: Job) -> Array:
    [logits] = job.real()
    odds = np.exp(logits - logits.max())
    return np.argsort(-odds / odds.sum(), kind="stable")[:5]


def with_pillow(job: Job, frame: Array) -> Array:
    spec, image = job.spec, Image.fromarray(frame)
    if job.head.kind == "classifier":
        mode = transforms.InterpolationMode(spec.interpolation)
        image = transforms.functional.resize(image, int(224 / spec.crop_fraction), mode)
        tensor = transforms.functional.to_tensor(transforms.functional.center_crop(image, 224))
        job.input.encode(transforms.functional.normalize(tensor, MEAN, STD, True).numpy()[None])
        return best_classes(job)
    if spec.resize == "letterbox":
        resized = image.resize((640, 360), Image.Resampling.BILINEAR)
        image = Image.new("RGB", (640, 640), (114, 114, 114))
        image.paste(resized, (0, 140))
    else:
        image = image.resize((448, 448), Image.Resampling.BILINEAR)
    job.input.encode((np.asarray(image, np.float32) / 255).transpose(2, 0, 1)[None])
    boxes, scores, labels = map(torch.from_numpy, candidates(job))
    corners = torchvision.ops.box_convert(boxes, "cxcywh", "xyxy")
    return to_frame(job, corners[torchvision.ops.batched_nms(corners, scores, labels, IOU)].numpy())


def with_opencv(job: Job, frame: Array) -> Array:
    spec = job.spec
    if job.head.kind == "classifier":
        height = int(224 / spec.crop_fraction)
        width = height * WIDTH // HEIGHT
        mode = cv2.INTER_CUBIC if spec.interpolation == "bicubic" else cv2.INTER_LINEAR
        left, top = (width - 224) // 2, (height - 224) // 2
        image = cv2.resize(frame, (width, height), interpolation=mode)[top:, left:][:224, :224]
    elif spec.resize == "letterbox":
        image = cv2.resize(frame, (640, 360))
        image = cv2.copyMakeBorder(image, 140, 140, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
    else:
        image = cv2.resize(frame, (448, 448))
    blob = cv2.dnn.Image2BlobParams()
    blob.mean = tuple(255 * mean for mean in spec.mean)
    blob.scalefactor = tuple(1 / 255 / std for std in spec.std)
    job.input.encode(cv2.dnn.blobFromImageWithParams(image, blob))
    if job.head.kind == "classifier":
        return best_classes(job)
    boxes, scores, labels = candidates(job)
    boxes[:, :2] -= boxes[:, 2:] / 2
    kept = boxes[cv2.dnn.NMSBoxesBatched(boxes, scores, labels, 0.0, IOU)]
    return to_frame(job, np.hstack([kept[:, :2], kept[:, :2] + kept[:, 2:]]))


def check_agreement(job: Job, answer: list[Any], peers: list[Array]) -> None:
    ours = np.array([a.index if job.head.kind == "classifier" else a.box for a in answer])
    for theirs in peers:  # sorted, since the peers order equal scores in ways of their own
        np.testing.assert_allclose(np.sort(ours, 0), np.sort(theirs, 0), atol=0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=0.5, help="per contender and job")
    seconds = parser.parse_args().seconds
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    frame = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), dtype=np.uint8)

    table = Table(
        "job", "type", "edgecnn", "Pillow, numpy, torchvision", "ratio", "OpenCV", "ratio"
    )
    for name, make in JOBS.items():
        for each in (make(False), make(True)):
            calls = {
                "edgecnn": partial(edgecnn_model(each).predict, frame, score=SCORE, iou=IOU),
                "pillow": partial(with_pillow, each, frame),
                "opencv": partial(with_opencv, each, frame),
            }
            answer, *peers = (call() for call in calls.values())
            check_agreement(each, answer, peers)
            ours, *others = race({who: [call] for who, call in calls.items()}, seconds).values()
            cells = [cell for time in others for cell in (duration(time), f"{time / ours:.1f}×")]
            table.add_row(name, each.input.dtype, duration(ours), *cells)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
