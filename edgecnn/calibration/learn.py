"""Learning ranges and weights by descent through the roundings, with the float model as teacher."""

import math
from collections.abc import Mapping

import torch

from edgecnn.calibration.gradients import Probe
from edgecnn.calibration.scheme import Affine, Form
from edgecnn.calibration.student import Learned, Student
from edgecnn.core.arrays import Array
from edgecnn.core.progress import track
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor

_WARM_UP = 30
_FEWEST_STEPS = 200
# What a step costs for each activation and for each weight, in multiply-adds.
_PER_VALUE, _PER_WEIGHT = 150, 50


def affordable_steps(form: Form, most: int, work: float) -> int:
    """By the model's size and not by the clock, so that an export can be repeated."""
    graph = form.graph
    layers = graph.layers()
    values = sum(math.prod(graph.shapes[node.output]) for node in graph.nodes)
    weights = sum(math.prod(graph.shapes[node.inputs[1]]) for node in layers)
    cost = sum(map(graph.macs, layers)) + _PER_VALUE * values + _PER_WEIGHT * weights
    steps = min(most, int(work / cost))
    return steps if steps >= min(most, _FEWEST_STEPS) else 0


def learn(
    form: Form, scales: dict[str, Affine], fitted: Mapping[str, Array], lessons: Probe
) -> Learned | None:
    """One step for each image, from the weights and biases in `fitted`. None if no gradient
    reaches the outputs."""
    (images, measure), pooled = lessons, _last_pooled(form.graph)
    teacher, student = Executor(form.graph), Student(form, scales, fitted, images)
    groups = student.parameter_groups()
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-15, fused=True)
    for step, image in enumerate(track(images, "Learning", len(images))):
        with torch.no_grad():
            expected, maps = teacher.tap(pooled, image)
        with torch.enable_grad():
            student.refresh()
            actual, own = student.executor.tap(pooled, image)
            misses = measure([y.float() - x.float() for y, x in zip(actual, expected, strict=True)])
            misses += [(own[name] - x) / x.norm().clamp(1e-12) for name, x in maps.items()]
            # The root keeps one image from outweighing a hundred others.
            loss = torch.cat([miss.ravel() for miss in misses]).norm()
        if not loss.requires_grad:
            return None
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        for group in optimiser.param_groups:
            left = max(1 - step / (len(images) * group["until"]), 0)
            group["lr"] = group["rate"] * min((step + 1) / _WARM_UP, left)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.grad.nan_to_num_(0, 0, 0)
        optimiser.step()
    return student.result()


def _last_pooled(graph: Graph) -> list[str]:
    """The map under a classifier's pool. Its many places give a steadier gradient than one row."""
    for node in reversed(graph.nodes):
        if node.op == "ReduceMean" and node.attrs["axes"] == [2, 3]:
            return node.inputs[:1]
        if node.op == "Conv" and math.prod(graph.shapes[node.output][2:]) > 1:
            break
    return []
