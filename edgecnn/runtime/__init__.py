"""Load a bundle and run it. Imports no torch, onnx or click."""

from edgecnn.runtime.decode import Prediction
from edgecnn.runtime.model import Model, load

__all__ = ["Model", "Prediction", "load"]
