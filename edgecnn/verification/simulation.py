"""The graph with the arithmetic that its file will have on the target."""

from collections.abc import Collection
from dataclasses import dataclass

import torch

from edgecnn.calibration.fake_quantisation import fake_quantised
from edgecnn.calibration.images import Images, run_all
from edgecnn.calibration.scheme import HALF_SAFE, Plan
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.verification.sqnr import Runs


@dataclass(frozen=True)
class Simulated:
    """With `half`, the target computes in fp16, which the layers in `overflows` all but exceed."""

    outputs: Runs
    half: bool
    overflows: tuple[str, ...]


def simulate(graph: Graph, plan: Plan, images: Images) -> Simulated:
    executor, overflows = fake_quantised(graph, plan.quantisation), dict[str, None]()
    if plan.half_constants:
        _store_in_half(executor, plan.fp32_layers, *plan.half_constants)
    producers, round_to_integers = graph.producers(), executor.hook
    exact = {name for name, node in producers.items() if node.output in plan.fp32_layers}
    exact |= {*graph.types, *plan.quantisation.tensors}

    def round_to_half(name: str, value: torch.Tensor) -> torch.Tensor:
        if name in exact:
            return round_to_integers(name, value)
        if bool((value.abs().nan_to_num(0, 0) > HALF_SAFE).any()):  # infinity came from further up
            overflows[(producers[name].layer if name in producers else "") or name] = None
        return value.half().float()

    executor.hook = round_to_half if plan.half_arithmetic else round_to_integers
    outputs = run_all(executor, images, "Simulating")
    return Simulated(outputs, plan.half_arithmetic, tuple(overflows))


def _store_in_half(executor: Executor, kept: Collection[str], least: float, most: float) -> None:
    halved = (n for n in executor.graph.nodes if n.operator.any_float and n.output not in kept)
    for name in executor.constants.keys() & {name for node in halved for name in node.inputs}:
        x = executor.constants[name]
        if x.is_floating_point() and least <= torch.linalg.vector_norm(x, torch.inf) <= most:
            executor.constants[name] = x.half().float()
