"""The graph with the arithmetic that its file will have on the target."""

import torch

from edgecnn.calibration.simulate import simulator
from edgecnn.export.targets.base import Plan
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor


def simulation(graph: Graph, plan: Plan, precision: str) -> Executor:
    if precision != "fp16":
        return simulator(graph, plan.quantisation)
    full = {
        name for node in graph.nodes if node.output in plan.fp32_layers for name in node.outputs
    }

    def round_to_half(name: str, value: torch.Tensor) -> torch.Tensor:
        return value if name in full or name in graph.non_float else value.half().float()

    return Executor(graph, hook=round_to_half)
