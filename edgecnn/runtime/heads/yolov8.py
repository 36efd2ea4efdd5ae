"""YOLOv8 and YOLO11 give `[1, 4 + classes, N]`, with boxes as centre and size in input pixels."""

import math
from enum import IntEnum
from typing import ClassVar

import numpy as np

from edgecnn.board.head import HeadSpec
from edgecnn.board.spec import Tensor
from edgecnn.core.arrays import Array, Shape
from edgecnn.runtime.answers import Labels, Outputs
from edgecnn.runtime.detector import Detector
from edgecnn.runtime.structs import Output, output_struct

_Code = IntEnum("_Code", {"YOLOV8": 5})


class YoloV8(Detector):
    name = "yolov8"
    layout = (
        "one output of shape [1, 4 + classes, N] with scores from 0 to 1 (YOLOv5, YOLOv10, pose "
        "and segmentation models have other layouts)"
    )
    geometry: ClassVar = {"resize": "letterbox", "interpolation": "opencv-linear"}
    mixes_ranges = True

    @classmethod
    def read(cls, outputs: Outputs, labels: Labels) -> HeadSpec | None:
        y = outputs[0]
        fits = len(outputs) == 1 and y.ndim == 3 and y.shape[1] > 4
        scored = fits and 0 <= y[:, 4:].min() <= y[:, 4:].max() <= 1
        return HeadSpec(cls.name, y.shape[1] - 4) if scored else None

    @classmethod
    def recognise(cls, outputs: Outputs, labels: Labels) -> HeadSpec | None:
        spec = cls.read(outputs, labels)
        return spec if spec and labels and len(labels) == spec.classes else None

    def parts(self, shape: Shape) -> tuple[int, Array, Array]:
        scores = np.arange(shape[1]) >= 4
        return 1, scores.astype(int), scores

    def c_output(self, tensor: Tensor) -> Output:
        boxes = math.prod(tensor.shape) // (4 + self.spec.classes)
        return output_struct(_Code.YOLOV8, self.spec, tensor)._replace(boxes=boxes)


HEADS = (YoloV8,)
