"""The graph with the arithmetic that its file will have on the target."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from edgecnn.board.spec import Tensor
from edgecnn.calibration.images import Images, run_all
from edgecnn.calibration.scheme import HALF_SAFE, Plan
from edgecnn.calibration.simulate import simulator
from edgecnn.graph.core import Graph
from edgecnn.verification.comparison import Runs


@dataclass(frozen=True)
class Simulated:
    """With `half`, the target computes in fp16, which the layers in `overflows` all but exceed."""

    outputs: Runs
    half: bool
    overflows: tuple[str, ...]


def simulate(graph: Graph, plan: Plan, images: Images, tensors: Sequence[Tensor] = ()) -> Simulated:
    """The outputs are multiplied by the gains of `tensors`, as the file's will be."""
    simulation = _Simulation(graph, plan)
    outputs = run_all(simulation.executor, images, "Simulating")
    for index, tensor in enumerate(tensors):
        outputs[index] = outputs[index] * tensor.gains()
    return Simulated(outputs, plan.half_arithmetic, tuple(simulation.overflows))


class _Simulation:
    def __init__(self, graph: Graph, plan: Plan) -> None:
        self.overflows: dict[str, None] = {}
        self.executor = simulator(graph, plan.quantisation)
        if plan.half_constants:
            self._store_in_half(graph, plan, *plan.half_constants)
        if not plan.half_arithmetic:
            return
        self._layers = {name: node.layer for name, node in graph.producers().items()}
        kept = (node for node in graph.nodes if node.output in plan.fp32_layers)
        self._exact = {name for node in kept for name in node.outputs} | graph.types.keys()
        self._exact |= plan.quantisation.tensors.keys()
        self._round, self.executor.hook = self.executor.hook, self._round_to_half

    def _store_in_half(self, graph: Graph, plan: Plan, least: float, most: float) -> None:
        constants = self.executor.constants
        halved = (
            n for n in graph.nodes if n.operator.any_float and n.output not in plan.fp32_layers
        )
        for name in constants.keys() & {name for node in halved for name in node.inputs}:
            if constants[name].is_floating_point():
                peak = float(torch.linalg.vector_norm(constants[name], torch.inf))
                if least <= peak <= most:
                    constants[name] = constants[name].half().float()

    def _round_to_half(self, name: str, value: torch.Tensor) -> torch.Tensor:
        if name in self._exact:
            return self._round(name, value)
        if bool((value.abs().nan_to_num(0, 0) > HALF_SAFE).any()):  # infinity came from further up
            self.overflows[self._layers.get(name) or name] = None
        return value.half().float()
