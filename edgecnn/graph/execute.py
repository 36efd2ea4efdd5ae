"""Running a graph in torch, with a hand on every tensor."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.operators import OPERATORS
from edgecnn.graph.serialize import IR_VERSION, OPSET

# Sees each activation as it is made, and returns the value to go on with.
Hook = Callable[[str, Tensor], Tensor]


def as_tensor(array: Array) -> Tensor:
    """Shares the array's memory, which may be read-only: nothing here writes to it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


class Executor:
    def __init__(
        self, graph: Graph, constants: Mapping[str, Array] | None = None, hook: Hook | None = None
    ) -> None:
        """`constants` take the place of the graph's own."""
        self.graph = graph
        self.hook: Hook = hook or (lambda name, value: value)
        arrays = {**graph.constants, **(constants or {})}
        self.constants = {name: as_tensor(array) for name, array in arrays.items()}
        self._sessions: dict[Node, Any] = {}
        self._last_reader = {name: nodes[-1] for name, nodes in graph.readers().items()}
        self._outputs = set(graph.outputs.values())

    def __call__(self, image: Array) -> list[Array]:
        with torch.no_grad():
            return [output.numpy() for output in self.run(as_tensor(image))]

    def run(self, image: Tensor) -> list[Tensor]:
        values = self.start(image)
        for node in self.graph.nodes:
            self.step(node, values)
        return [values[name] for name in self.graph.outputs.values()]

    def start(self, image: Tensor) -> dict[str, Tensor]:
        return {self.graph.input: self.hook(self.graph.input, image)}

    def step(self, node: Node, values: dict[str, Tensor]) -> None:
        """Add the node's outputs to `values`, and drop what no later node reads."""
        for name, value in zip(node.outputs, self.compute(node, values), strict=True):
            values[name] = self.hook(name, value)
        for name in node.inputs:
            if self._last_reader[name] is node and name not in self._outputs:
                values.pop(name, None)

    def compute(self, node: Node, values: Mapping[str, Tensor]) -> Iterator[Tensor]:
        """The node's outputs, before the hook."""
        inputs = {n: values[n] if n in values else self.constants[n] for n in node.inputs if n}
        if not node.foreign:
            yield OPERATORS[node.op](node.attrs, *(inputs[name] for name in node.inputs))
            return
        feeds = {name: np.asarray(x.detach().numpy(), order="C") for name, x in inputs.items()}
        if node not in self._sessions:
            self._sessions[node] = _session(node, feeds)
        yield from map(torch.from_numpy, self._sessions[node].run(node.outputs, feeds))


def _session(node: Node, feeds: dict[str, Array]) -> Any:
    """ONNX Runtime, for one operator that has no torch form here."""
    import onnxruntime  # most models never need it

    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(node.op, node.inputs, node.outputs, **node.attrs)],
        node.op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in node.outputs],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
