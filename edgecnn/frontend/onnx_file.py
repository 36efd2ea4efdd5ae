"""The user's ONNX file as a source."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from edgecnn.board.spec import Weights
from edgecnn.core.arrays import Array, Feed, Shape, arrays_of
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.files import existing, in_utf8, sha256
from edgecnn.frontend import ultralytics
from edgecnn.frontend.onnx_inputs import read_inputs
from edgecnn.frontend.session import runner
from edgecnn.frontend.source import Source, check_size

_OLDEST_OPSET = 7  # ONNX Runtime, which gives the reference, runs none before it
_TASKS = {"logits": "classify", "embed": "embed"}
_RANGES: dict[str, dict[str, Any]] = {
    "nominalrange_0_255": {"scale": 1.0},
    "normalized_0_1": {"scale": 1 / 255},
    "normalized_1_1": {"scale": 1 / 255, "mean": (0.5,), "std": (0.5,)},
}
_ORDERS: dict[str, dict[str, Any]] = {"rgb8": {"bgr": False}, "bgr8": {"bgr": True}}


def onnx_source(
    file: Path, shapes: Mapping[str, Shape] | None = None, usual: Mapping[str, Shape] | None = None
) -> Source:
    """Sizes that the file leaves open come from the user's `shapes`, or from the `usual` data's."""
    model = _read(file)
    usual = usual or ultralytics.usual_shapes(model.metadata_props)
    ends = read_inputs(model, file, shapes or {}, usual)
    inputs = tuple(end.tensor for end in ends)
    stored = (value.const_value for value in model.graph.initializers.values())
    check_size(inputs, sum(tensor.size for tensor in stored if tensor is not None))
    session = runner(in_utf8(file), file, inputs)

    def run(feed: Feed) -> list[Array]:
        pairs = zip(ends, arrays_of(feed), strict=True)
        return session({end.tensor.name: end.as_declared(x) for end, x in pairs})

    for end in ends:
        end.restate(model)
    weights = Weights(file.name, _hash_with_external_data(file, model))
    counts = ends[0].dtype == np.uint8
    source = Source(file.stem, inputs, weights, run, lambda: model, counts=counts, in_onnx=True)
    maker = (model.producer_name or "").lower()
    converted = ends[0].turned or maker.startswith(("tf", "tensorflow", "keras"))
    source = replace(source, from_tensorflow=converted, task=_task(model), stated=_stated(model))
    return ultralytics.described(source, model)


def _stated(model: ir.Model) -> dict[str, Any]:
    """By the metadata for images that ONNX defines, in any letter case."""
    metadata = {key.lower(): value.lower() for key, value in model.metadata_props.items()}
    stated = _RANGES.get(metadata.get("image.nominalpixelrange", ""), {})
    return stated | _ORDERS.get(metadata.get("image.bitmappixelformat", ""), {})


def _task(model: ir.Model) -> str:
    """As the name of its only output gives it."""
    names = [str(value.name).lower() for value in model.graph.outputs]
    return next((task for word, task in _TASKS.items() if word in names[0] and not names[1:]), "")


def _read(file: Path) -> ir.Model:
    try:
        model = ir.load(file, format="protobuf")
    except Exception as error:  # protobuf's DecodeError, or onnx-ir's own
        raise EdgeCNNError(
            f"'{file}' is not an ONNX model, or is cut off. Export it again."
        ) from error
    opset = model.opset_imports.get("", model.opset_imports.get("ai.onnx"))
    if opset is None or not len(model.graph):
        raise EdgeCNNError(f"'{file}' is not an ONNX model, or is cut off. Export it again.")
    if not _OLDEST_OPSET <= opset <= onnx.defs.onnx_opset_version():
        raise EdgeCNNError(
            f"'{file}' has opset {opset}. Export it with one from {_OLDEST_OPSET} to "
            f"{onnx.defs.onnx_opset_version()}."
        )
    return model


def _hash_with_external_data(file: Path, model: ir.Model) -> str:
    tensors = (value.const_value for value in model.graph.initializers.values())
    external = sorted({Path(t.path) for t in tensors if isinstance(t, ir.ExternalTensor)})
    hashes = [sha256(existing(path, "external data file")) for path in (file, *external)]
    return hashlib.sha256("".join(hashes).encode()).hexdigest() if external else hashes[0]
