"""A torch model as a source."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

import numpy as np
import onnx_ir as ir
import torch
from torch.utils._pytree import tree_leaves

from edgecnn.board.spec import Tensor, Weights
from edgecnn.core.arrays import Array, Feed, arrays_of
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.frontend.source import Source, check_size


def torch_source(
    module: torch.nn.Module, name: str, inputs: tuple[Tensor, ...], weights: Weights
) -> Source:
    check_size(inputs, sum(t.numel() for t in (*module.parameters(), *module.buffers())))

    sizes = " and ".join(str(list(tensor.shape)) for tensor in inputs)

    def run(feed: Feed) -> list[Array]:
        try:
            with torch.no_grad():
                results = tree_leaves(
                    module(*map(torch.tensor, arrays_of(feed)))
                )  # it may change them
        except Exception as error:  # the user's code
            raise EdgeCNNError(
                f"The model cannot run on an input of shape {sizes}: {error}\nCheck "
                f"{option('input_shape')}."
            ) from error
        tensors = (result for result in results if isinstance(result, torch.Tensor))
        return [(y.float() if y.is_floating_point() else y).numpy() for y in tensors]

    def to_onnx() -> ir.Model:
        zeros = tuple(torch.from_numpy(np.zeros(tensor.shape, tensor.dtype)) for tensor in inputs)
        try:
            with _unchanged(module):
                program = torch.onnx.export(
                    module, zeros, dynamo=True, optimize=False, verbose=False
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
        for value, tensor in zip(graph.inputs, inputs, strict=True):
            value.name = tensor.name
        for index, value in enumerate(graph.outputs):
            value.name = "output" if len(graph.outputs) == 1 else f"output_{index}"
        return program.model

    return Source(name, inputs, weights, run, to_onnx)


@contextmanager
def _unchanged(module: torch.nn.Module) -> Iterator[None]:
    """A module that caches a tensor, such as a detector's grid, would keep the tracer's fake."""
    torchs_own = vars(torch.nn.Module())
    before = {
        each: {
            name: copy(value)
            if isinstance(value, list | dict) and name not in torchs_own
            else value
            for name, value in vars(each).items()
        }
        for each in module.modules()
    }
    try:
        yield
    finally:
        for each, attributes in before.items():
            each.__dict__ = attributes
