"""One file for each head, which lists its classes as `HEADS`."""

from functools import cache

from edgecnn.board.head import HeadSpec
from edgecnn.board.manifest import Manifest
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.plugins import modules_in
from edgecnn.runtime.head import Head

RAW = HeadSpec("raw")


@cache
def kinds() -> dict[str, type[Head]]:
    found = (kind for module in modules_in(__name__) for kind in module.HEADS)
    return {kind.name: kind for kind in sorted(found, key=lambda kind: not kind.decodes)}


def head_names() -> list[str]:
    """Those that a user may ask for."""
    return [name for name, kind in kinds().items() if kind.layout]


def head_of(spec: HeadSpec, output: int = 0) -> Head:
    """A head reads a model's first output, or first few, and any others are raw."""
    if spec.kind not in kinds():
        raise EdgeCNNError(f"This edgecnn does not know the head '{spec.kind}'. Upgrade edgecnn.")
    kind = kinds()[spec.kind]
    return kind(spec, output) if output < kind.reads else kinds()[RAW.kind](RAW)


def head_for(manifest: Manifest, tensor: int) -> Head:
    """The one that reads that output of the model file."""
    return head_of(manifest.head, manifest.output_map.output_in(tensor))


def metric_title(metric: str) -> str:
    return next((kind.title for kind in kinds().values() if kind.metric == metric), metric)
