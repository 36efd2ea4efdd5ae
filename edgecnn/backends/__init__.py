"""One writer per runtime."""

from edgecnn.backends.base import Writer
from edgecnn.backends.onnx import OnnxRuntimeWriter
from edgecnn.backends.openvino import OpenVinoWriter
from edgecnn.backends.tensorrt import TensorRtWriter
from edgecnn.backends.tflite import TfliteWriter

WRITERS: dict[str, type[Writer]] = {
    "tensorrt": TensorRtWriter,
    "openvino": OpenVinoWriter,
    "tflite": TfliteWriter,
    "onnxruntime": OnnxRuntimeWriter,
}
