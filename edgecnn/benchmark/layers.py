"""A runtime's profile, beside the multiplications of the layers in each of its steps."""

from collections.abc import Sequence

from edgecnn.benchmark.results import LayerTime
from edgecnn.runtime.board.engines.base import Step
from edgecnn.runtime.board.manifest import Layer


def with_macs(steps: Sequence[Step], layers: Sequence[Layer]) -> tuple[LayerTime, ...]:
    """A layer counts once, for the slowest step that names it: the others only prepare its data."""
    found: list[list[Layer]] = [[] for _ in steps]
    for layer in layers:
        if naming := [index for index, step in enumerate(steps) if layer.name in step.sources]:
            found[max(naming, key=lambda index: steps[index].ms)].append(layer)
    return tuple(
        LayerTime(
            " + ".join(layer.name for layer in own) or step.name,
            " + ".join(layer.kind for layer in own) or step.kind,
            step.ms,
            sum(layer.macs for layer in own) if own else None,
        )
        for step, own in zip(steps, found, strict=True)
    )
