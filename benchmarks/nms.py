"""edgecnn's NMS against torchvision, OpenCV, ONNX Runtime and powerboxes, on one thread.

    pip install -r benchmarks/requirements/processing.txt
    python benchmarks/nms.py

Each library gets its arguments ready in its own types, so that no conversion is timed.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")

import cv2
import numpy as np
import onnxruntime
import powerboxes
import torch
import torchvision
from onnx import TensorProto, helper
from rich.console import Console
from rich.table import Table

from edgecnn.core.arrays import Array
from edgecnn.runtime import nms

IOU = 0.5
IMAGE = 640
ROUNDS = 5
Call = Callable[[], Any]


@dataclass(frozen=True)
class Scene:
    boxes: Array
    scores: Array
    classes: Array | None = None


def scene_of(rng: np.random.Generator, centres: Array, sizes: Array) -> Scene:
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    return Scene(boxes.astype(np.float32), rng.uniform(0.05, 1, len(boxes)).astype(np.float32))


def clusters(
    count: int, objects: int, rng: np.random.Generator, classes: int = 0, jitter: float = 0.1
) -> Scene:
    """Boxes around objects of 16 to 200 pixels, each off by `jitter` of its size (one σ)."""
    owner = rng.integers(objects, size=count)
    sizes = rng.uniform(16, 200, (objects, 2))[owner]
    shifts, growths = rng.normal(0, jitter, (2, count, 2))
    centres = rng.uniform(0, IMAGE, (objects, 2))[owner] + sizes * shifts
    scene = scene_of(rng, centres, sizes * np.exp(growths))
    labels = rng.integers(classes, size=count) if classes else None
    return Scene(scene.boxes, scene.scores, labels)


def apart(count: int, rng: np.random.Generator) -> Scene:
    side = int(np.ceil(np.sqrt(count)))
    cells = np.stack(np.divmod(rng.permutation(side * side)[:count], side), 1)
    return scene_of(rng, (cells + 0.5) * IMAGE / side, np.full((count, 2), 0.8 * IMAGE / side))


def piled(count: int, rng: np.random.Generator) -> Scene:
    return scene_of(rng, rng.uniform(315, 325, (count, 2)), rng.uniform(190, 200, (count, 2)))


SIZES = (98, 5), (1000, 30), (8400, 100), (30000, 1000)
# The peers' best case: about one box kept per object, and one scene timed over and over.
REPEATED = {
    f"{count:,}, tight and repeated": partial(clusters, count, objects, jitter=0.02)
    for count, objects in SIZES
}
CASES: dict[str, Callable[[np.random.Generator], Scene]] = {
    **{
        f"{count:,} around {objects:,} objects": partial(clusters, count, objects)
        for count, objects in SIZES
    },
    **REPEATED,
    **{f"{count:,}, nothing overlaps": partial(apart, count) for count in (98, 1000, 8400)},
    **{f"{count:,}, everything overlaps": partial(piled, count) for count in (98, 1000, 8400)},
    **{
        f"{count:,} in 80 classes": partial(clusters, count, objects, classes=80)
        for count, objects in SIZES[:3]
    },
}


def onnxruntime_nms() -> Any:
    constants = [
        helper.make_tensor("limit", TensorProto.INT64, [1], [1 << 24]),
        helper.make_tensor("iou", TensorProto.FLOAT, [1], [IOU]),
    ]
    graph = helper.make_graph(
        [helper.make_node("NonMaxSuppression", ["boxes", "scores", "limit", "iou"], ["kept"])],
        "nms",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("boxes", "scores")],
        [helper.make_tensor_value_info("kept", TensorProto.INT64, None)],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def class_by_class(boxes: Array, scores: Array, classes: Array) -> Array:
    order = np.argsort(classes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
    kept = np.concatenate([g[powerboxes.nms(boxes[g], scores[g], IOU, 0.0)] for g in groups])
    return kept[np.argsort(-scores[kept], kind="stable")]


def contenders(scene: Scene, session: Any) -> dict[str, Call]:
    """Peers that know no classes get each class moved to a place of its own, free of charge."""
    boxes, scores, classes = scene.boxes, scene.scores, scene.classes
    if classes is not None:
        boxes = boxes + (classes[:, None] * 2 * IMAGE).astype(np.float32)
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)
    doubles = scores.astype(np.float64)
    calls: dict[str, Call] = {
        "edgecnn": partial(nms, scene.boxes, scores, IOU, classes),
        "torchvision": partial(torchvision.ops.nms, *map(torch.from_numpy, (boxes, scores)), IOU),
        "OpenCV": partial(cv2.dnn.NMSBoxes, rectangles, scores, 0.0, IOU),
        "ONNX Runtime": partial(
            session.run, None, {"boxes": boxes[None], "scores": scores[None, None]}
        ),
        "powerboxes": partial(powerboxes.nms, boxes, doubles, IOU, 0.0),
        "powerboxes R-tree": partial(powerboxes.rtree_nms, boxes, doubles, IOU, 0.0),
    }
    if classes is not None:
        tensors = map(torch.from_numpy, (scene.boxes, scores, classes))
        calls["torchvision batched"] = partial(torchvision.ops.batched_nms, *tensors, IOU)
        calls["powerboxes by class"] = partial(class_by_class, scene.boxes, doubles, classes)
    return calls


def checked_count(scene: Scene) -> int:
    """How many boxes are kept. A fast answer counts only if it is torchvision's."""
    classes = np.zeros(len(scene.boxes)) if scene.classes is None else scene.classes
    expected: list[int] = []
    for members in (np.flatnonzero(classes == label) for label in np.unique(classes)):
        tensors = map(torch.from_numpy, (scene.boxes[members], scene.scores[members]))
        expected += members[torchvision.ops.nms(*tensors, IOU).numpy()].tolist()
    expected.sort(key=lambda index: (-scene.scores[index], index))
    if nms(scene.boxes, scene.scores, IOU, scene.classes).tolist() != expected:
        raise SystemExit("edgecnn and torchvision keep different boxes.")
    return len(expected)


def race(entries: dict[str, Sequence[Call]], seconds: float) -> dict[str, float]:
    """Each entry's median time per call. Entries take turns, so that drift hits all alike."""

    def lap(calls: Sequence[Call], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            for call in calls:
                call()
        return (time.perf_counter() - start) / (repeats * len(calls))

    repeats = {
        name: max(1, int(seconds / ROUNDS / (lap(calls, 1) * len(calls))))
        for name, calls in entries.items()
    }
    rounds = [{name: lap(entries[name], repeats[name]) for name in entries} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in entries}


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 0.9995e-3 else f"{seconds * 1e3:.3g} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=0.2, help="per library and case")
    parser.add_argument("--boxes", type=int, default=32000, help="per case, over all its scenes")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    session = onnxruntime_nms()

    table = Table("boxes", "kept", "edgecnn", "fastest peer", "its time", "ratio", "torchvision")
    for name, make in CASES.items():
        # Many scenes in turn: a CPU learns the branches of one small scene by heart.
        rng = np.random.default_rng(0)
        scenes = [make(rng)]
        if name not in REPEATED:
            scenes += [make(rng) for _ in range(arguments.boxes // len(scenes[0].boxes) - 1)]
        kept = statistics.mean(map(checked_count, scenes))
        calls = [contenders(scene, session) for scene in scenes]
        times = race({who: [c[who] for c in calls] for who in calls[0]}, arguments.seconds)
        ours = times.pop("edgecnn")
        peer = min(times, key=times.__getitem__)
        table.add_row(
            name,
            f"{kept:,.0f}",
            duration(ours),
            peer,
            duration(times[peer]),
            f"{times[peer] / ours:.1f}×",
            duration(times["torchvision"]),
        )
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
