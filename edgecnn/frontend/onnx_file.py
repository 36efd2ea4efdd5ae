"""The user's ONNX file as a source."""

import ast
import contextlib
import hashlib
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from edgecnn.board.spec import Weights
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError, UsageError, option
from edgecnn.core.files import existing, sha256
from edgecnn.frontend.source import Source, check_size

_OLDEST_OPSET = 7  # ONNX Runtime, which gives the reference, runs none before it


def onnx_source(file: Path, shape: Shape | None) -> Source:
    import onnxruntime  # a torch model never needs it

    model = _read(file)
    inputs = [value for value in model.graph.inputs if not value.is_initializer()]
    if len(inputs) != 1 or inputs[0].shape is None or len(inputs[0].shape) != 4:
        found = ", ".join(f"'{value.name}' {value.shape}" for value in inputs)
        raise EdgeCNNError(
            f"'{file}' takes {found}. Export it with one input, an image of four axes."
        )
    image, dtype = inputs[0], inputs[0].dtype
    if dtype is None or not dtype.is_floating_point():
        raise EdgeCNNError(f"'{file}' takes {dtype} pixels. Export it with a float input.")
    declared = [size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape]
    channels_last = declared[3] in (1, 3) and declared[1] not in (1, 3)
    order = (0, 2, 3, 1) if channels_last else (0, 1, 2, 3)
    size = _input_shape(file, [declared[order.index(axis)] for axis in range(4)], shape)
    stored = (value.const_value for value in model.graph.initializers.values())
    check_size(size, sum(tensor.size for tensor in stored if tensor is not None))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base
        session = error
    name = str(image.name)

    def run(batch: Array) -> list[Array]:
        try:
            if isinstance(session, Exception):
                raise session
            results = session.run(None, {name: batch.transpose(order).astype(dtype.numpy(), "C")})
        except Exception as error:
            raise EdgeCNNError(
                f"ONNX Runtime cannot run '{file}' on an input of shape {list(size)}: {error}\n"
                f"Check {option('input_shape')}, or export the file again."
            ) from error
        return [np.asarray(result, np.float32) for result in results]

    if channels_last:
        _take_channels_first(model, image, size)
    weights = Weights(file.name, _hash_with_external_data(file, model))
    return Source(file.stem, size, weights, run, lambda: model, labels=_labels(model))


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


def _input_shape(file: Path, declared: list[int | None], given: Shape | None) -> Shape:
    if declared[0] not in (1, None):
        raise EdgeCNNError(
            f"'{file}' has a fixed batch of {declared[0]}. Export it with 1, or a dynamic one."
        )
    text = ",".join(str(size or "N") for size in [1, *declared[1:]])
    if given is None and None in declared[1:]:
        raise UsageError(
            f"'{file}' takes any size ({text}). Choose one, such as "
            f"{option('input_shape', '1,3,224,224')}."
        )
    if given and any(
        size not in (None, other) for size, other in zip(declared, given, strict=True)
    ):
        raise UsageError(
            f"'{file}' takes only {text}. Leave out {option('input_shape')}, or make it agree."
        )
    return given or (1, *(size or 0 for size in declared[1:]))


def _take_channels_first(model: ir.Model, image: ir.Value, shape: Shape) -> None:
    """Models from TensorFlow take NHWC. Every bundle is described as NCHW."""
    first = ir.Value(name=image.name, type=image.type, shape=ir.Shape(shape))
    turn = ir.node("Transpose", [first], {"perm": [0, 2, 3, 1]})
    turn.outputs[0].name = f"{image.name}.nhwc"
    image.replace_all_uses_with(turn.outputs[0])
    model.graph.inputs[model.graph.inputs.index(image)] = first
    model.graph.insert_before(model.graph[0], turn)


def _hash_with_external_data(file: Path, model: ir.Model) -> str:
    tensors = (value.const_value for value in model.graph.initializers.values())
    external = sorted({Path(t.path) for t in tensors if isinstance(t, ir.ExternalTensor)})
    hashes = [sha256(existing(path, "external data file")) for path in (file, *external)]
    return hashlib.sha256("".join(hashes).encode()).hexdigest() if external else hashes[0]


def _labels(model: ir.Model) -> tuple[str, ...] | None:
    """Ultralytics stores its class names in the file."""
    with contextlib.suppress(KeyError, ValueError, SyntaxError, TypeError):
        names = ast.literal_eval(model.metadata_props["names"])
        return tuple(str(names[index]) for index in range(len(names)))
    return None
