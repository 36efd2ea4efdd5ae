"""Running a written file as its source model is run."""

from collections.abc import Callable

from edgecnn.runtime.board.engines.base import Engine
from edgecnn.runtime.board.spec import Array


def inference(engine: Engine) -> Callable[[Array], list[Array]]:
    """The model file as a function like the source model: float in, and float out."""
    manifest = engine.bundle.manifest

    def infer(image: Array) -> list[Array]:
        stored = engine.run(manifest.input.encode(image))
        return [tensor.decode(x) for tensor, x in zip(manifest.outputs, stored, strict=True)]

    return infer
