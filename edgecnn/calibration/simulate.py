"""Running a graph with the arithmetic that its file will have."""

import numpy as np
from torch import Tensor

from edgecnn.calibration.scheme import Affine, IntegerLayer, Quantisation
from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor
from edgecnn.graph.scaling import per_output


def simulator(graph: Graph, quantisation: Quantisation) -> Executor:
    tensors = quantisation.tensors
    constants = {
        name: tensors[name].dequantise(tensors[name].quantise(array))
        for name, array in graph.constants.items()
        if name in tensors
    }
    for node in graph.nodes:
        if layer := quantisation.layers.get(node.output):
            real = real_layer(node, layer, tensors.get(node.inputs[0]))
            constants.update(zip(node.inputs[1:], real, strict=True))

    def round_tensor(name: str, value: Tensor) -> Tensor:
        return tensors[name].round(value) if name in tensors else value

    return Executor(graph, constants, round_tensor)


def real_layer(node: Node, layer: IntegerLayer, source: Affine | None) -> tuple[Array, Array]:
    """The weight and bias that the integers stand for. `source` is the input's scale."""
    weight = layer.weight * per_output(node, layer.scales, layer.weight.ndim)
    return weight, real_bias(layer, source)


def real_bias(layer: IntegerLayer, source: Affine | None) -> Array:
    if source is None or layer.bias.dtype != np.int32:
        return layer.bias
    return np.asarray(layer.bias * (layer.scales.astype(np.float64) * source.scale), np.float32)
