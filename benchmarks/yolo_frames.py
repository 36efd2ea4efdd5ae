"""YOLO11n at 640 from a 1080p frame to boxes, beside Ultralytics' predict on the same file.

    .ci/boards && python benchmarks/yolo_frames.py

Both get the same BGR picture and one thread. The weights are those that yolo.py trains, with 3
classes. Ultralytics cannot read our int8 TFLite file, so that gets only edgecnn's own split.
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from nms import duration, race  # isort: skip  # first: it limits the threads

import cv2
import numpy as np
import yolo

from edgecnn.export import export_model
from edgecnn.runtime import load

SIZE, SCORE, IOU = 640, 0.25, 0.7
TARGETS = (("onnx", "fp32"), ("intel", "fp32"), ("intel", "int8"), ("arm", "int8"))


def bundles() -> list[Path]:
    file, weights = yolo.WORK / f"yolo11n-{SIZE}.onnx", yolo.trained("yolo11n").with_suffix("")
    if not file.exists():
        given = {"weights": weights / "weights/last.pt", "size": SIZE, "files": {str(file): None}}
        yolo.with_ultralytics.call(yolo.with_ultralytics.export, **given)
    folders = [yolo.WORK / f"yolo11n-{SIZE}-{target}-{precision}" for target, precision in TARGETS]
    for (target, precision), folder in zip(TARGETS, folders, strict=True):
        if not folder.exists():
            given = {"calib": yolo.cells("detect"), "effort": "fast", "min_agreement": 0}
            export_model(file, target, folder, precision=precision, **given)
    return folders


def theirs(bundle: Path, scratch: str) -> object:
    """Ultralytics has no setting for its runtime's threads or precision, so we put ours in."""
    sys.path.insert(0, str(yolo.with_ultralytics.FOLDER))
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=scratch)
    import onnxruntime
    import openvino
    import ultralytics

    ultralytics.settings.update(sync=False)
    options, session = onnxruntime.SessionOptions(), onnxruntime.InferenceSession
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession = lambda file, _=None, **more: session(file, options, **more)
    core = openvino.Core()
    core.set_property("CPU", {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"})
    openvino.Core = lambda: core
    file = bundle / "model.onnx"
    if not file.exists():
        file = shutil.copytree(bundle, Path(scratch, "yolo_openvino_model"))
    return ultralytics.YOLO(file, task="detect")


def compare(bundle: Path) -> None:
    photo = cv2.imread(str(min(yolo.peers.data("bccd").rglob("*.jpg"))))
    frame = np.tile(photo, (3, 3, 1))[:1080, :1920].copy()
    ours = partial(load(bundle, threads=1).predict, frame, format="bgr", score=SCORE, iou=IOU)
    with TemporaryDirectory() as scratch:
        other = partial(
            theirs(bundle, scratch), frame, imgsz=SIZE, conf=SCORE, iou=IOU, verbose=False
        )
        counts = len(ours()), len(other()[0])
        import torch

        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        mine, peer = race({"edgecnn": [ours], "ultralytics": [other]}, 4).values()
    print(bundle.name, duration(mine), duration(peer), f"{peer / mine:.2f}×, with boxes {counts}")


def main() -> None:
    if sys.argv[1:]:
        return compare(Path(sys.argv[1]))
    folders = bundles()
    for bundle in folders[:-1]:
        subprocess.run([sys.executable, __file__, bundle], check=True)
    frames = "--frames", "nv12:1920x1080", "--threads", "1"
    subprocess.run([sys.executable, "-m", "edgecnn", "bench", *folders, *frames], check=True)
    return None


if __name__ == "__main__":
    main()
