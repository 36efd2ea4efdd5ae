"""One engine per runtime. Each imports its runtime only when it is used."""

from __future__ import annotations

from ..bundle import Bundle
from ..errors import EdgeCNNError
from .base import Engine
from .onnxruntime import OnnxRuntimeEngine
from .openvino import OpenVinoEngine
from .tensorrt import TensorRtEngine
from .tensorrt_build import TensorRtMissing, on_jetson
from .tflite import TfliteEngine

_ENGINES: dict[str, type[Engine]] = {
    "tensorrt": TensorRtEngine,
    "openvino": OpenVinoEngine,
    "tflite": TfliteEngine,
    "onnxruntime": OnnxRuntimeEngine,
}


def open_engine(bundle: Bundle, threads: int | None = None, stand_in: bool = False) -> Engine:
    """Load the model into its runtime.

    With `stand_in`, ONNX Runtime takes a TensorRT bundle on a machine that has no TensorRT or no
    GPU. It never does on a Jetson, where that is a fault to put right.
    """
    try:
        return _ENGINES[bundle.manifest.target.runtime](bundle, threads)
    except TensorRtMissing:
        if stand_in and not on_jetson():
            return OnnxRuntimeEngine(bundle, threads)
        raise
    except (RuntimeError, ValueError) as error:
        raise EdgeCNNError(
            f"{bundle.manifest.target.runtime} could not load '{bundle.model_files[0]}': {error}\n"
            "Upgrade the runtime, or export for the devices.yaml entry that fits this machine."
        ) from error
