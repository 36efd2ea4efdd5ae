"""A loaded bundle."""

import logging
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgecnn.board.bundle import open_bundle
from edgecnn.board.engine import Engine, open_engine
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.images import ImageLike, read_image
from edgecnn.runtime.answers import DEFAULT_IOU, DEFAULT_SCORE, Detection, Limits, Prediction
from edgecnn.runtime.heads import head_of
from edgecnn.runtime.preprocess import Preprocessor

log = logging.getLogger(__name__)


class Model:
    """What `load` returns. Calls from several threads take turns."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._manifest = manifest = engine.bundle.manifest
        spec = manifest.preprocessing
        self._preprocess = Preprocessor(spec, manifest.input)
        self._decode = head_of(manifest.head).decoder(manifest.outputs, spec, manifest.labels)

    def predict(
        self,
        image: ImageLike,
        *,
        top: int | None = None,
        score: float = DEFAULT_SCORE,
        iou: float = DEFAULT_IOU,
    ) -> list[Prediction] | list[Detection] | list[Array]:
        """The answers for a path, a PIL image or an HWC RGB uint8 array, best first.

        A classifier gives its `top` classes, five by default. A detector gives the boxes that
        score at least `score` and survive NMS within their class at `iou`: all, or the `top` best.
        Any other model gives its float outputs.
        """
        limits, pixels = Limits(top, score, iou), read_image(image)
        stored = self._engine.run(self._preprocess(pixels))
        return self._decode(stored, (pixels.shape[1], pixels.shape[0]), limits)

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
        runs = [self._engine.infer(image[None]) for image in images]
        return [np.concatenate(output) for output in zip(*runs, strict=True)]


def load(bundle: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Open a bundle in its runtime. `threads` defaults to the target's, or else to every core.

    The first load of a Jetson bundle builds its TensorRT engine, and caches it.
    """
    return Model(with_warnings(open_engine(open_bundle(Path(bundle)), threads, stand_in=True)))


def with_warnings(engine: Engine) -> Engine:
    manifest = engine.bundle.manifest
    if manifest.weights.warning:
        log.warning("%s", manifest.weights.warning)
    if engine.info.stand_in:
        log.warning(
            "This machine lacks what '%s' runs on, so %s stands in for it on the CPU.",
            manifest.target.name,
            engine.info.runtime,
        )
    return engine
