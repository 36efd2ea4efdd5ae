"""Inputs with channels last, and those that take a picture's own bytes and normalise them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgecnn.board.spec import Tensor


def take_channels_last(model: onnx.ModelProto, tensor: Tensor) -> None:
    """TensorRT can do nothing with bytes but cast them, so that comes first. The transpose comes
    last, where OpenVINO cancels it against its own."""
    graph, name, nodes = model.graph, tensor.name, list[onnx.NodeProto]()
    for node in graph.node:
        node.input[:] = [f"{name}.planes" if x == name else x for x in node.input]
    [given] = (value for value in graph.input if value.name == name)
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
    given.CopyFrom(helper.make_tensor_value_info(name, kind, tensor.stored_shape))

    def then(op: str, suffix: str, *constants: str, **attrs: object) -> None:
        x, y = nodes[-1].output[0] if nodes else name, f"{name}.{suffix}"
        nodes.append(helper.make_node(op, [x, *constants], [y], y, **attrs))  # type: ignore[arg-type]

    if tensor.black:
        # For a whole row, since a loop over three channels would not be vectorised.
        ends = (tensor.black, tensor.white)
        black, white = (np.tile(x, (1, 1, tensor.shape[3], 1)) for x in ends)
        for suffix, values in (("step", (white - black) / 255), ("black", black)):
            stored = numpy_helper.from_array(values.astype(np.float32), f"{name}.{suffix}")
            graph.initializer.append(stored)
        then("Cast", "float", to=TensorProto.FLOAT)
        then("Mul", "scaled", f"{name}.step")
        then("Add", "normalised", f"{name}.black")
    then("Transpose", "planes", perm=[0, 3, 1, 2])
    for place, node in enumerate(nodes):
        graph.node.insert(place, node)
