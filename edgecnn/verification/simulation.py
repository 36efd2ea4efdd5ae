"""The graph with the arithmetic that its file will have on the target."""

import torch

from edgecnn.backends.base import Plan, Writer
from edgecnn.backends.tensorrt.half import LARGEST
from edgecnn.calibration.simulate import simulator
from edgecnn.core.arrays import Array
from edgecnn.graph.core import Graph


def computes_in_half(writer: Writer) -> bool:
    """Intel's GPUs and NPUs do even between int8 layers. Its CPUs only store weights so."""
    if writer.device.runtime == "openvino":
        return writer.device.device in ("GPU", "NPU") and writer.precision != "fp32"
    return writer.precision == "fp16"


class Simulation:
    """`overflows` collects, in order, the layers whose values were too near the limit of fp16."""

    def __init__(self, graph: Graph, plan: Plan, writer: Writer) -> None:
        self.overflows: dict[str, None] = {}
        self._executor = simulator(graph, plan.quantisation)
        if writer.precision == "fp16":
            self._store_in_half(graph, plan, keeps_tiny=writer.device.runtime == "openvino")
        if not computes_in_half(writer):
            return
        self._layers = {name: node.layer for name, node in graph.producers().items()}
        kept = (node for node in graph.nodes if node.output in plan.fp32_layers)
        self._exact = {name for node in kept for name in node.outputs} | graph.non_float
        self._exact |= plan.quantisation.tensors.keys()
        self._round, self._executor.hook = self._executor.hook, self._round_to_half

    def __call__(self, image: Array) -> list[Array]:
        return self._executor(image)

    def _store_in_half(self, graph: Graph, plan: Plan, keeps_tiny: bool) -> None:
        """No writer stores a constant in fp16 that is too large for it, nor OpenVINO a tiny one."""
        constants, limits = self._executor.constants, torch.finfo(torch.half)
        halved = (n for n in graph.nodes if not n.foreign and n.output not in plan.fp32_layers)
        for name in constants.keys() & {name for node in halved for name in node.inputs}:
            if constants[name].is_floating_point():
                peak = float(torch.linalg.vector_norm(constants[name], torch.inf))
                if limits.tiny * keeps_tiny <= peak <= limits.max:
                    constants[name] = constants[name].half().float()

    def _round_to_half(self, name: str, value: torch.Tensor) -> torch.Tensor:
        if name in self._exact:
            return self._round(name, value)
        if bool((value.abs().nan_to_num(0, 0) > LARGEST).any()):  # infinity came from further up
            self.overflows[self._layers.get(name) or name] = None
        return value.half().float()
