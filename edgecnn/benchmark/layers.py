"""A runtime's profile, beside the multiplications of the layers in each of its steps."""

from collections.abc import Container, Sequence
from pathlib import PurePosixPath

from edgecnn.benchmark.results import LayerTime
from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import Step
from edgecnn.board.manifest import Layer


def with_macs(steps: Sequence[Step], bundle: Bundle) -> tuple[LayerTime, ...]:
    """A layer counts once, for the slowest step that names it: the others only prepare its data."""
    layers = {layer.name: layer for layer in bundle.manifest.layers}
    sources = bundle.engine.profiled_layers(steps, bundle)
    names = [{_stem(source, layers) for source in each} for each in sources]
    found: list[list[Layer]] = [[] for _ in steps]
    for name, layer in layers.items():
        if naming := [index for index, own in enumerate(names) if name in own]:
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


def _stem(source: str, layers: Container[str]) -> str:
    """Runtimes append to a name, as in `conv1/Conv/WithoutBiases` or `fc/Linear.product`."""
    path = PurePosixPath(source.removesuffix(".product"))
    return next((str(stem) for stem in (path, *path.parents) if str(stem) in layers), "")
