"""A torch model as a source."""

import onnx_ir as ir
import torch
from torch.utils._pytree import tree_leaves

from edgecnn.board.spec import Weights
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.frontend.source import Source, check_size


def torch_source(module: torch.nn.Module, name: str, size: Shape, weights: Weights) -> Source:
    check_size(size, sum(t.numel() for t in (*module.parameters(), *module.buffers())))

    def run(image: Array) -> list[Array]:
        try:
            with torch.no_grad():
                results = tree_leaves(module(torch.tensor(image)))  # a copy: it may work in place
        except Exception as error:  # the user's code
            raise EdgeCNNError(
                f"The model cannot run on an input of shape {list(size)}: {error}\nCheck "
                f"{option('input_shape')}."
            ) from error
        return [result.float().numpy() for result in results if isinstance(result, torch.Tensor)]

    def to_onnx() -> ir.Model:
        try:
            program = torch.onnx.export(
                module, (torch.zeros(size),), dynamo=True, optimize=False, verbose=False
            )
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().splitlines()[0]
            raise EdgeCNNError(
                f"torch cannot export this model to ONNX: {reason}\nRemove any control flow that "
                f"depends on the data from forward(). {option('verbose')} shows torch's full "
                "report."
            ) from error
        assert program is not None
        graph = program.model.graph
        graph.inputs[0].name = "input"
        for index, value in enumerate(graph.outputs):
            value.name = "output" if len(graph.outputs) == 1 else f"output_{index}"
        return program.model

    return Source(name, size, weights, run, to_onnx)
