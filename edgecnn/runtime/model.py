"""A loaded bundle."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgecnn.board.engine import Engine
from edgecnn.core.arrays import Array, Feed
from edgecnn.core.errors import EdgeCNNError, UsageError, option
from edgecnn.core.images import ImageLike, read_image
from edgecnn.runtime.answers import Detection, Limits, Prediction, Segment, Size, Text
from edgecnn.runtime.feeds import as_source_takes, feeds, pictures_in, without_fixed, wrong_range
from edgecnn.runtime.frames import Frame, Region, frame_of, size_of
from edgecnn.runtime.heads import head_of
from edgecnn.runtime.opening import checked_engine
from edgecnn.runtime.preprocess import Preprocessor
from edgecnn.runtime.regions import in_frame, part_of, region_of
from edgecnn.runtime.tiles import merged, tiles_of
from edgecnn.runtime.video import VideoFrame

log = logging.getLogger(__name__)

_SMALLEST_TILE = 16


class Model:
    """What `load` returns. Calls from several threads take turns."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._manifest = manifest = engine.bundle.manifest
        spec, self._batch = manifest.preprocessing, manifest.batch
        self._preprocess = Preprocessor(spec, manifest.input) if spec else None
        self._head, self._warned = head_of(manifest.head), False
        self._decode = self._head.decoder(manifest.sample_outputs, manifest.frame, manifest.labels)

    def predict(
        self,
        image: ImageLike | VideoFrame,
        *,
        top: int | None = None,
        score: float | None = None,
        iou: float | None = None,
        format: str | None = None,
        region: Sequence[float] | None = None,
        tiles: bool | int = False,
    ) -> list[Prediction] | list[Detection] | list[Segment] | list[Text] | list[Array]:
        """The answers for a path, a PIL image, a video's frame or an HWC RGB or HW grey array, best
        first.

        A classifier gives its `top` classes, five by default. A detector gives the boxes that
        score at least `score` and survive NMS within their class at `iou`: all, or the `top` best.
        Both thresholds default to its head's. A segmentation gives each class that it finds. Heat
        maps give one figure, and other heads one text, picture or vector of length 1. Any other
        model gives its outputs.

        `format` says that the array is a camera's frame, in the shape that OpenCV has for it:
        nv12, i420, yuyv, rgb, bgr, rgba, bgra, rgb565 or rgb565_be.

        With a `region` of x1, y1, x2, y2, the model sees only that, and answers in the whole
        image's pixels. With `tiles`, a detector also sees overlapping tiles: of its input's size,
        or so many pixels wide.
        """
        limits = Limits(top, score, iou)
        if isinstance(image, VideoFrame):
            pixels = image._given
        else:
            pixels = read_image(image) if format is None else frame_of(image, format)
        if region is None and not tiles:
            return self._see(pixels, limits)
        part = region_of(region, size_of(pixels))
        if not tiles:
            return self._see_part(pixels, part, limits)
        each = Limits(None, score, iou)
        seen = ((x, self._see_part(pixels, x, each)) for x in tiles_of(part, self._tile(tiles)))
        return merged(seen, part, limits.thresholds(self._head.spec)[0])[:top]

    def to_frame(
        self, points: ArrayLike, size: Size, region: Sequence[float] | None = None
    ) -> Array:
        """Points in the input's pixels, in those of an image of that width and height, of which the
        model saw that `region`. The last axis holds pairs of x and y, so boxes work too."""
        moved = np.array(points, np.float32, order="C")
        if not moved.ndim or moved.shape[-1] % 2:
            raise UsageError(
                f"points must end in pairs of x and y, and not be {list(moved.shape)}."
            )
        try:
            self._preprocessor.to_frame(moved, region_of(region, size))
        except (TypeError, ValueError) as error:
            raise UsageError(f"size must be an image's width and height, not {size}.") from error
        return moved

    @property
    def _preprocessor(self) -> Preprocessor:
        if self._preprocess is None:
            raise EdgeCNNError("This model takes arrays, and not pictures. Call infer().")
        return self._preprocess

    def _tile(self, tiles: bool | int) -> Size:
        frame = self._manifest.frame
        if not self._head.detects:
            raise UsageError(f"{option('tiles')} needs a detector. Leave it out.")
        if tiles is not True and (not isinstance(tiles, int) or tiles < _SMALLEST_TILE):
            raise UsageError(
                f"A tile must be {_SMALLEST_TILE} or more whole pixels wide, not {tiles}."
            )
        width = frame.width if tiles is True else tiles
        return width, max(width * frame.height // frame.width, 1)

    def _see(self, pixels: Array | Frame, limits: Limits) -> list[Any]:
        stored = self._engine.run(self._preprocessor(pixels))
        return self._decode(self._row(stored, 0), size_of(pixels), limits)

    def _see_part(self, pixels: Array | Frame, region: Region, limits: Limits) -> list[Any]:
        answers = self._see(part_of(pixels, region), limits)
        return [in_frame(answer, region, size_of(pixels)) for answer in answers]

    def infer(self, batch: ArrayLike | Mapping[str, ArrayLike]) -> list[Array]:
        """The outputs for preprocessed samples, as the source model takes and gives them.

        A model with several inputs takes a dict of arrays by their names.
        """
        named = batch if isinstance(batch, Mapping) else {"": batch}
        inputs = self._manifest.inputs
        runs, spare = self._feeds({name: np.asarray(x) for name, x in named.items()})
        if spare and self._batch == 1:
            raise EdgeCNNError(f"This model takes samples in sets of {inputs[0].shape[0]}.")
        results = [self._engine.infer(as_source_takes(feed, inputs)) for feed in runs]
        joined = (np.concatenate(list(map(np.atleast_1d, y))) for y in zip(*results, strict=True))
        return [y[: len(y) - spare] for y in joined]

    def _answers(self, arrays: Mapping[str, Array], limits: Limits) -> Iterator[list[Any]]:
        """As `predict` gives them, for each sample."""
        pictures = pictures_in(arrays, self._manifest.frame.channels) if self._preprocess else None
        if pictures is not None:
            yield from (self._see(np.ascontiguousarray(x), limits) for x in pictures)
            return
        manifest, size = self._manifest, (self._manifest.frame.width, self._manifest.frame.height)
        runs, spare = self._feeds(arrays)
        for number, feed in enumerate(runs, 1):
            stored = self._engine.run(manifest.encode(as_source_takes(feed, manifest.inputs)))
            for row in range(max(self._batch - spare * (number == len(runs)), 1)):
                yield self._decode(self._row(stored, row), size, limits)

    def _feeds(self, arrays: Mapping[str, Array]) -> tuple[list[Feed], int]:
        runs, spare = feeds(without_fixed(arrays, self._manifest), self._manifest.inputs)
        if not self._warned and (fault := wrong_range(runs, self._manifest)):
            log.warning("%s", fault)
            self._warned = True
        return runs, spare

    def _row(self, stored: list[Array], row: int) -> list[Array]:
        return stored if self._batch == 1 else [y[row : row + 1] for y in stored]


def load(
    bundle: str | os.PathLike[str],
    threads: int | None = None,
    delegate: str | os.PathLike[str] | None = None,
) -> Model:
    """Open a bundle in its runtime. `threads` defaults to the target's, or else to every core.
    `delegate` is a library for TFLite to load in place of the target's.

    It fails if the runtime does not give the bundle's reference outputs. The folder may be
    overwritten afterwards.

    The first load of a Jetson bundle builds its TensorRT engine, and caches it.
    """
    return Model(with_warnings(checked_engine(Path(bundle), threads, delegate)))


def with_warnings(engine: Engine) -> Engine:
    manifest = engine.bundle.manifest
    if manifest.weights.warning:
        log.warning("%s", manifest.weights.warning)
    if engine.info.stand_in and not engine.firmware:
        log.warning(
            "This machine lacks what '%s' runs on, so %s stands in for it on the CPU.",
            manifest.target.name,
            engine.info.runtime,
        )
    elif engine.bundle.delegate:
        log.warning("Running with %s.", engine.info.device)
    return engine
