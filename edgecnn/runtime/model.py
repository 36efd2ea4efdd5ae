"""A loaded bundle."""

import logging
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgecnn.runtime.board.bundle import open_bundle
from edgecnn.runtime.board.engines import open_engine
from edgecnn.runtime.board.engines.base import Engine
from edgecnn.runtime.board.errors import EdgeCNNError
from edgecnn.runtime.board.spec import Array
from edgecnn.runtime.decode import Prediction, classify
from edgecnn.runtime.images import ImageLike, read_image
from edgecnn.runtime.preprocess import preprocess

log = logging.getLogger(__name__)


class Model:
    """What `load` returns. Calls from several threads take turns."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._manifest = engine.bundle.manifest

    def predict(self, image: ImageLike, *, top: int = 5) -> list[Prediction] | list[Array]:
        """A classifier's `top` classes, best first. Any other model gives its raw outputs."""
        manifest = self._manifest
        outputs = self.infer(preprocess(read_image(image), manifest.preprocessing))
        if manifest.head.kind == "classifier":
            return classify(outputs[0], manifest, top)
        return outputs

    def infer(self, batch: ArrayLike) -> list[Array]:
        """The float outputs for a preprocessed NCHW batch, as the source model gives them."""
        manifest = self._manifest
        images = np.asarray(batch, np.float32)
        if images.shape[1:] != manifest.input.shape[1:] or not images.size:
            expected = ", ".join(map(str, manifest.input.shape[1:]))
            raise EdgeCNNError(
                f"infer() takes a batch of shape [N, {expected}], not {list(images.shape)}. "
                "For a picture, call predict()."
            )
        runs = [self._engine.run(manifest.input.encode(image[None])) for image in images]
        return [
            np.concatenate([tensor.decode(run[index]) for run in runs])
            for index, tensor in enumerate(manifest.outputs)
        ]


def load(bundle: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Open a bundle in its runtime. `threads` defaults to the target's, or else to every core.

    The first load of a Jetson bundle builds its TensorRT engine, and caches it.
    """
    engine = open_engine(open_bundle(Path(bundle)), threads, stand_in=True)
    manifest = engine.bundle.manifest
    if manifest.weights.warning:
        log.warning("%s", manifest.weights.warning)
    if engine.info.stand_in:
        log.warning(
            "This machine lacks what '%s' runs on, so %s stands in for it on the CPU.",
            manifest.target.name,
            engine.info.runtime,
        )
    return Model(engine)
