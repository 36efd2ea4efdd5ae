"""The fp16 graphs that TensorRT builds without a complaint before 8.5, and computes wrongly."""

from __future__ import annotations

import re

from ....core.errors import EdgeCNNError
from ...bundle import Bundle
from ...manifest import DLA
from ...spec import Precision

# A Pad's attribute, as protobuf stores it. The other modes never read the value.
_CONSTANT_MODE = b"\x0a\x04mode\x22\x08constant"


def check_half_constants(bundle: Bundle, version: str) -> None:
    """Those parsers read four bytes from each of Clip's bounds and from Pad's value, though an
    fp16 constant has two. So even a zero may become anything. native/model has the same check."""
    manifest = bundle.manifest
    if not re.match(r"8\.[0-4]\b", version) or manifest.target.device == DLA:  # an fp32 graph
        return
    half = {each.name for each in manifest.operators if each.precision == Precision.FP16}
    if "Clip" in half or ("Pad" in half and _CONSTANT_MODE in bundle.read("model.onnx")):
        raise EdgeCNNError(
            f"'{bundle.path}' gives wrong answers in TensorRT {version}, which misreads the fp16 "
            f"constants of its {'Clip' if 'Clip' in half else 'Pad'}. Export "
            f"'{manifest.model}' again with this edgecnn, for a JetPack 4 target such as "
            "jetson-nano or jetson-tx2."
        )
