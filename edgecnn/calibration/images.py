"""The images of an export, or its other samples: some to calibrate on, and others to verify on."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, overload

import numpy as np

from edgecnn.board.spec import Preprocessing, Tensor
from edgecnn.core.arrays import Array, Feed, arrays_of, feed_of
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.progress import track
from edgecnn.data.generated import generated_image
from edgecnn.data.samples import Sample
from edgecnn.graph.execute import Executor
from edgecnn.graph.parallel import each_image
from edgecnn.runtime.feeds import as_source_takes, feeds
from edgecnn.runtime.preprocess import preprocess

log = logging.getLogger(__name__)

_MOST_HELD_OUT = 32
_FEWEST_HELD_OUT = 2
_GENERATED_FOR_CHECKS = 8
_FEWEST_CHECKED = 16
_MOST_SPARE = 2048


@dataclass(frozen=True)
class Images(Sequence[Feed]):
    """A model input for each of `keys`, made when it is asked for."""

    keys: Sequence[Any]
    make: Callable[[Any], Feed]
    generated: bool = False

    def __len__(self) -> int:
        return len(self.keys)

    @overload
    def __getitem__(self, index: int) -> Feed: ...
    @overload
    def __getitem__(self, index: slice) -> "Images": ...
    def __getitem__(self, index: int | slice) -> "Feed | Images":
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
        """More of `calibration`, for the doubts and the classes that `checked` leaves open."""
        return self.calibration[self.borrowed :][:_MOST_SPARE]


def split_images(
    data: Sequence[Sample] | Mapping[str, Array] | None,
    inputs: Sequence[Tensor],
    spec: Preprocessing | None,
    to_generate: int,
) -> ImageSets:
    """Hold out about a tenth of the user's pictures or arrays. Without any, all are generated."""
    generate = cache(partial(generated_feed, inputs=inputs, spec=spec))
    checks = Images(range(_GENERATED_FOR_CHECKS), generate, generated=True)
    if data is None:
        seeds = range(_GENERATED_FOR_CHECKS, _GENERATED_FOR_CHECKS + to_generate)
        digest = hashlib.sha256(f"{seeds} {inputs[0].shape}".encode()).hexdigest()
        return ImageSets(Images(seeds, generate, generated=True), checks, digest)
    hashes, every = (
        _arrays(data, inputs) if isinstance(data, Mapping) else _pictures(data, inputs[0], spec)
    )
    usable, make = every.keys, every.make
    count = min(max(len(usable) // 10, _FEWEST_HELD_OUT), _MOST_HELD_OUT)
    if len(usable) < 2 * _FEWEST_HELD_OUT:
        count = 0
    digest = hashlib.sha256(b"".join(hashes[count:])).hexdigest()
    held_out = Images(usable[:count], make) if count else checks
    return ImageSets(Images(usable[count:], make), held_out, digest)


def run_all(run: Callable[[Feed], list[Array]], images: Images, description: str) -> list[Array]:
    """One array per output, with the images along a new first axis, and all in floats."""
    if isinstance(run, Executor):  # a user's model, or a runtime, may not bear two runs at once
        runs = list(each_image(run.graph, run, images, description, len(images)))
    else:
        runs = [run(image) for image in track(images, description, len(images))]
    return [np.stack(output).astype(np.float32, copy=False) for output in zip(*runs, strict=True)]


def generated_feed(seed: int, inputs: Sequence[Tensor], spec: Preprocessing | None) -> Feed:
    """Pictures if there is a `spec`, and otherwise noise."""
    if spec is None:
        random = np.random.default_rng(seed)
        return as_source_takes(feed_of(_noise(x, random) for x in inputs), inputs)
    size = (round(spec.height / spec.crop_fraction), round(spec.width / spec.crop_fraction))
    batch = inputs[0].shape[0]
    pictures = [generated_image(seed * batch + row, *size) for row in range(batch)]
    if spec.depth > 8:  # a sensor's values lie around the mean, and nowhere near white
        centred = min(spec.mean) > 0
        spec = replace(
            spec, depth=8, scale=1 / 255, mean=(0.45 * centred,), std=(0.25 if centred else 1,)
        )
    return np.concatenate([preprocess(picture, spec) for picture in pictures])


def _noise(x: Tensor, random: np.random.Generator) -> Array:
    """A quantised input's lies in its range, around a level that differs from sample to sample."""
    if x.integer:
        return random.integers(2, size=x.shape)
    if x.scale is None:
        return random.normal(size=x.shape)
    levels = random.normal(random.uniform(-64, 64), 24, x.shape).clip(-128, 127)
    return np.asarray((levels - x.zero_point) * x.scale)


def _pictures(
    samples: Sequence[Sample], tensor: Tensor, spec: Preprocessing | None
) -> tuple[Sequence[bytes], Images]:
    """Ordering by hash shuffles the classes, and makes the result independent of file names."""
    assert spec is not None
    hashes, usable = zip(*sorted(_readable(samples, spec).items()), strict=True)
    batch = tensor.shape[0]
    starts = range(0, len(usable), batch)

    def make(start: int) -> Array:
        rows = (usable[(start + row) % len(usable)] for row in range(batch))
        return np.concatenate([preprocess(sample.pixels(), spec) for sample in rows])

    return [b"".join(hashes[start : start + batch]) for start in starts], Images(starts, make)


def _arrays(
    arrays: Mapping[str, Array], inputs: Sequence[Tensor]
) -> tuple[Sequence[bytes], Images]:
    runs, found = feeds(arrays, inputs)[0], dict[bytes, Feed]()
    for index, feed in enumerate(track(runs, "Reading the samples", len(runs))):
        if not all(np.isfinite(x).all() for x in arrays_of(feed)):
            raise EdgeCNNError(f"Calibration sample {index} holds NaN or infinity. Take it out.")
        found.setdefault(
            hashlib.sha256(b"".join(x.tobytes() for x in arrays_of(feed))).digest(), feed
        )
    hashes = sorted(found)
    return hashes, Images([found[key] for key in hashes], partial(as_source_takes, inputs=inputs))


def _readable(samples: Sequence[Sample], spec: Preprocessing) -> dict[bytes, Sample]:
    """By the hash of their pixels, so that a copy cannot land on both sides."""
    found: dict[bytes, Sample] = {}
    errors = []
    for sample in track(samples, "Reading the images", len(samples)):
        try:
            pixels = sample.pixels()
            if 8 * pixels.itemsize != spec.depth:
                preprocess(pixels, spec)  # which says if it cannot be converted
            found.setdefault(hashlib.sha256(pixels.tobytes()).digest(), sample)
        except EdgeCNNError as error:
            errors.append(error)
    if not found:
        raise EdgeCNNError(f"None of the calibration images can be read. {errors[0]}")
    for skipped in errors:
        log.warning("Skipped an image. %s", skipped)
    return found
