"""An operator that has no form of ours, kept as ONNX has it for the backends that know it."""

from typing import Any

import numpy as np
import torch
from onnx import helper
from torch import Tensor

from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.record import Attrs, Operator
from edgecnn.graph.serialize import IR_VERSION, OPSET, OnnxWriter


class Foreign:
    """The one attribute of such a node, `onnx`. ONNX Runtime runs it, so no gradient crosses it.

    `form` is what kept our own operators from expressing it.
    """

    def __init__(self, op: str, attrs: Attrs, outputs: int, form: str) -> None:
        self.form = form
        self.op, self.attrs, self._outputs = op, attrs, [f"y{n}" for n in range(outputs)]
        self._session: Any = None

    def __call__(self, *inputs: Tensor | None) -> list[Tensor]:
        names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
        given = ((name, x) for name, x in zip(names, inputs, strict=True) if x is not None)
        feeds = {name: np.asarray(x.detach().numpy(), order="C") for name, x in given}
        self._session = self._session or self._open(names, feeds)
        return list(map(torch.from_numpy, self._session.run(self._outputs, feeds)))

    def _open(self, inputs: list[str], feeds: dict[str, Array]) -> Any:
        import onnxruntime  # most models never need it

        types = (helper.np_dtype_to_tensor_dtype(x.dtype) for x in feeds.values())
        given = map(helper.make_tensor_value_info, feeds, types, (x.shape for x in feeds.values()))
        wanted = map(helper.make_empty_tensor_value_info, self._outputs)
        node = helper.make_node(self.op, inputs, self._outputs, **self.attrs)
        graph = helper.make_graph([node], self.op, list(given), list(wanted))
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(model.SerializeToString(), options)


def foreign_nodes(graph: Graph) -> list[tuple[Node, Foreign]]:
    return [(node, node.attrs["onnx"]) for node in graph.nodes if node.op == "Foreign"]


def _write(writer: OnnxWriter, node: Node, inputs: list[str]) -> None:
    writer.emit(node.attrs["onnx"].op, inputs, node.outputs, **node.attrs["onnx"].attrs)


# ONNX wants some operands in fp32, and we cannot tell which.
Operator("Foreign", lambda a, *xs: a["onnx"](*xs), read=None, write=_write, any_float=False)
