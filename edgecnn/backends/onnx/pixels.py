"""An input that takes a picture's own bytes, and normalises them in the graph."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgecnn.board.spec import Tensor


def take_pixels(model: onnx.ModelProto, pixels: Tensor) -> None:
    """TensorRT can do nothing with such bytes but cast them, so that comes first."""
    graph, name = model.graph, pixels.name
    for node in graph.node:
        node.input[:] = [f"{name}.real" if x == name else x for x in node.input]
    [given] = (value for value in graph.input if value.name == name)
    given.CopyFrom(helper.make_tensor_value_info(name, TensorProto.UINT8, pixels.stored_shape))
    # For a whole row, since a loop over three channels would not be vectorised.
    black, white = (np.tile(x, (1, 1, pixels.shape[3], 1)) for x in (pixels.black, pixels.white))
    for suffix, values in (("step", (white - black) / 255), ("black", black)):
        stored = numpy_helper.from_array(values.astype(np.float32), f"{name}.{suffix}")
        graph.initializer.append(stored)
    steps = (
        ("Cast", [""], ".float", {"to": TensorProto.FLOAT}),
        ("Mul", [".float", ".step"], ".scaled", {}),
        ("Add", [".scaled", ".black"], ".normalised", {}),
        ("Transpose", [".normalised"], ".real", {"perm": [0, 3, 1, 2]}),
    )
    for place, (op, inputs, output, attrs) in enumerate(steps):
        reads = [name + suffix for suffix in inputs]
        graph.node.insert(
            place, helper.make_node(op, reads, [name + output], name + output, **attrs)
        )
