"""A model of an old opset, raised to the oldest one that the readers know."""

import onnx
import onnx.version_converter
import onnx_ir as ir

from edgecnn.core.errors import EdgeCNNError
from edgecnn.frontend.contrib import MICROSOFT, NORMS

_OLDEST_READ = 11
_IR_OF_OLDEST_READ = 6


def upgraded(model: ir.Model) -> ir.Model:
    opset = model.opset_imports.get("", _OLDEST_READ)
    if opset >= _OLDEST_READ:
        return model
    for node in model.graph:
        if node.op_type in NORMS and not node.domain:  # the converter skips other domains
            node.domain = MICROSOFT
            model.opset_imports[MICROSOFT] = 1
    proto = ir.to_proto(ir.external_data.load_to_model(model))
    proto.ir_version = max(proto.ir_version, _IR_OF_OLDEST_READ)
    try:
        model = ir.from_proto(onnx.version_converter.convert_version(proto, _OLDEST_READ))
    except Exception as error:  # the converter's errors share no base
        raise EdgeCNNError(
            f"The model has opset {opset}, and ONNX cannot convert it to {_OLDEST_READ}: {error}\n"
            f"Export it again with opset {_OLDEST_READ} or later."
        ) from error
    for node in model.graph:
        if node.op_type == "Resize" and not node.domain:
            _keep_old_sampling(node)
    return model


def _keep_old_sampling(resize: ir.Node) -> None:
    """Opset 11 changed where Resize samples by default, and the converter may not say so."""
    scales = ir.convenience.get_const_tensor(resize.inputs[2]) if resize.inputs[2] else None
    shrinks = scales is not None and scales.numpy().min() < 1
    old = {
        "coordinate_transformation_mode": "asymmetric",
        "nearest_mode": "ceil" if shrinks else "floor",
    }
    for name, value in old.items():
        resize.attributes[name] = ir.AttrString(name, value)
