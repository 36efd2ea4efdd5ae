"""Load a bundle and run it. Imports no torch, onnx or click."""

from edgecnn.runtime.answers import Detection, Instance, Pose, Prediction, Segment
from edgecnn.runtime.boxes import nms
from edgecnn.runtime.model import Model, load

__all__ = ["Detection", "Instance", "Model", "Pose", "Prediction", "Segment", "load", "nms"]
