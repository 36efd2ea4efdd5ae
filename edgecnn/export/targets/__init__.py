"""One writer per runtime."""

from edgecnn.export.targets.base import Writer
from edgecnn.export.targets.onnxruntime import OnnxRuntimeWriter
from edgecnn.export.targets.openvino import OpenVinoWriter
from edgecnn.export.targets.tensorrt import TensorRtWriter
from edgecnn.export.targets.tflite import TfliteWriter

WRITERS: dict[str, type[Writer]] = {
    "tensorrt": TensorRtWriter,
    "openvino": OpenVinoWriter,
    "tflite": TfliteWriter,
    "onnxruntime": OnnxRuntimeWriter,
}
