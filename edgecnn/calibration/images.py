"""The images of an export: some to calibrate on, and others to verify on."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, overload

import numpy as np

from edgecnn.board.spec import Preprocessing
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.progress import track
from edgecnn.data.generated import generated_image
from edgecnn.data.samples import Sample
from edgecnn.runtime.preprocess import preprocess

log = logging.getLogger(__name__)

_MOST_HELD_OUT = 32
_FEWEST_HELD_OUT = 2
_GENERATED_FOR_CHECKS = 8
_FEWEST_CHECKED = 16
_MOST_SPARE = 256


@dataclass(frozen=True)
class Images(Sequence[Array]):
    """A model input for each of `keys`, made when it is asked for."""

    keys: Sequence[Any]
    make: Callable[[Any], Array]
    generated: bool = False

    def __len__(self) -> int:
        return len(self.keys)

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> "Images": ...
    def __getitem__(self, index: int | slice) -> "Array | Images":
        keys = self.keys[index]
        return replace(self, keys=keys) if isinstance(index, slice) else self.make(keys)


@dataclass(frozen=True)
class ImageSets:
    """`sha256` is of the pixels of `calibration`."""

    calibration: Images
    held_out: Images
    sha256: str

    @property
    def checked(self) -> Images:
        """`held_out`, and where those are too few to judge by, some of `calibration` after them."""
        keys = [*self.held_out.keys, *self.calibration.keys[: self.borrowed]]
        return replace(self.held_out, keys=keys)

    @property
    def borrowed(self) -> int:
        wanted = 0 if self.held_out.generated else _FEWEST_CHECKED - len(self.held_out)
        return min(max(wanted, 0), len(self.calibration))

    @property
    def spare(self) -> Images:
        """More of `calibration`, for when the answers to `checked` leave a doubt."""
        return self.calibration[self.borrowed :][:_MOST_SPARE]


def split_images(
    samples: Sequence[Sample] | None, spec: Preprocessing, to_generate: int
) -> ImageSets:
    """Hold out about a tenth of the user's images. Without any, both sets are generated."""

    def make(sample: Sample) -> Array:
        return preprocess(sample.pixels(), spec)

    checks = Images(_generated(range(_GENERATED_FOR_CHECKS), spec), make, generated=True)
    if samples is None:
        seeds = range(_GENERATED_FOR_CHECKS, _GENERATED_FOR_CHECKS + to_generate)
        digest = hashlib.sha256(f"{seeds} {spec.shape}".encode()).hexdigest()
        return ImageSets(Images(_generated(seeds, spec), make, generated=True), checks, digest)
    # Ordering by hash shuffles the classes, and makes the result independent of the files' names.
    hashes, usable = zip(*sorted(_readable(samples).items()), strict=True)
    count = min(max(len(usable) // 10, _FEWEST_HELD_OUT), _MOST_HELD_OUT)
    if len(usable) < 2 * _FEWEST_HELD_OUT:
        count = 0
    digest = hashlib.sha256(b"".join(hashes[count:])).hexdigest()
    held_out = Images(usable[:count], make) if count else checks
    return ImageSets(Images(usable[count:], make), held_out, digest)


def run_all(run: Callable[[Array], list[Array]], images: Images, description: str) -> list[Array]:
    """One array per output, with the images along a new first axis."""
    runs = [run(image) for image in track(images, description, len(images))]
    return [np.stack(output) for output in zip(*runs, strict=True)]


def _generated(seeds: range, spec: Preprocessing) -> list[Sample]:
    size = (round(spec.height / spec.crop_fraction), round(spec.width / spec.crop_fraction))
    return [
        Sample(f"generated {seed}", cache(partial(generated_image, seed, *size))) for seed in seeds
    ]


def _readable(samples: Sequence[Sample]) -> dict[bytes, Sample]:
    """By the hash of their pixels, so that a copy cannot land on both sides."""
    found: dict[bytes, Sample] = {}
    errors = []
    for sample in track(samples, "Reading the images", len(samples)):
        try:
            found.setdefault(hashlib.sha256(sample.pixels().tobytes()).digest(), sample)
        except EdgeCNNError as error:
            errors.append(error)
    if not found:
        raise EdgeCNNError(f"None of the calibration images can be read. {errors[0]}")
    for skipped in errors:
        log.warning("Skipped an image. %s", skipped)
    return found
