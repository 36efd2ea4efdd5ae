"""Preprocessing, head and labels: from the user's options, then the model, then custom."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from typing import Any

from edgecnn.backends.base import plain_ends
from edgecnn.board.engine import engines
from edgecnn.board.head import HeadSpec
from edgecnn.board.manifest import FORMAT, Manifest
from edgecnn.board.spec import Preprocessing
from edgecnn.calibration.images import generated_feed
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError, UsageError, option
from edgecnn.data.samples import Sample
from edgecnn.export.heads import choose_head
from edgecnn.export.options import Job, Options
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Graph
from edgecnn.runtime.feeds import as_source_takes, feeds
from edgecnn.runtime.heads import RAW, head_of
from edgecnn.verification.structure import Structure

_FOR_DEPTH = 8
_GUESSED = ("resize", "interpolation", "bgr", "scale", "mean", "std")


def describe(source: Source, graph: Graph, structures: list[Structure], job: Job) -> Manifest:
    """What is known before anything is written."""
    user, labels = job.options, source.labels if job.labels is None else job.labels
    head, guessed = source.head, False
    if head is None or user.head not in (None, head.kind):
        head, guessed = choose_head(user.head, source, _probes(source, job), structures, labels)
    labels = labels and tuple(head_of(head).named(labels) or ())
    if labels is not None and head.classes and len(labels) != head.classes:
        raise EdgeCNNError(
            f"There are {len(labels)} labels, but the model has {head.classes} classes. "
            "Give one name per line, in the model's order."
        )
    spec, assumed = _preprocessing(source, head, job)
    if guessed:
        assumed += ("head",)
    inputs, outputs = plain_ends(graph)
    tools = ("edgecnn", "torch", "onnx", *(m for e in engines().values() for m in e.modules))
    return Manifest(
        FORMAT,
        source.name,
        job.device.target,
        job.precision,
        source.weights,
        spec,
        head,
        inputs[0],
        outputs,
        assumed=assumed,
        tools={d.name: d.version for name in tools for d in metadata.distributions(name=name)},
        labels=labels,
        more_inputs=inputs[1:],
    )


def _probes(source: Source, job: Job) -> Callable[[int], list[Array]]:
    """For a seed, the source's outputs for one sample."""

    def probe(seed: int) -> list[Array]:
        if job.arrays:
            runs, _ = feeds(job.arrays, source.inputs)
            feed = as_source_takes(runs[seed % len(runs)], source.inputs)
        else:
            feed = generated_feed(seed, source.inputs, _preprocessing(source, RAW, job)[0])
        outputs, batch = source.run(feed), (*source.shape, 1)[0]
        return (
            [y[:1] for y in outputs] if all(y.shape[:1] == (batch,) for y in outputs) else outputs
        )

    return probe


def _preprocessing(
    source: Source, head: HeadSpec, job: Job
) -> tuple[Preprocessing | None, tuple[str, ...]]:
    """None if the model takes arrays, or is given those and nothing says how they were made."""
    user, known = job.options, source.preprocessing
    said = [key for key in (*_GUESSED, "crop_fraction") if getattr(user, key) is not None]
    if not source.takes_pictures and (said or job.calibration is not None):
        takes = " and ".join(str(list(tensor.shape)) for tensor in source.inputs)
        raise UsageError(
            f"The model takes {takes}, and not one picture of 1 or 3 channels, so "
            + (f"{option(said[0])} does not apply. " if said else "images cannot be made to fit. ")
            + (
                "Save samples that are ready for it as .npy or .npz, and give that file to "
                f"{option('calib')}."
            )
        )
    if not source.takes_pictures or (job.arrays and not known and not said):
        return None, ()
    channels, depth = source.shape[1], 8 if known and not said else _depth(user, job.calibration)
    if not known and (source.counts or depth > 8):
        scale = 1 / 65535 if depth == 16 else 1.0
        known = Preprocessing(
            0, 0, channels, scale=scale, mean=(0.0,) * channels, std=(1.0,) * channels
        )
    known = known and replace(known, depth=depth)
    return choose_preprocessing(
        known, bool(source.preprocessing) and not source.assumed, source.shape, head, user
    )


def _depth(user: Options, samples: Sequence[Sample] | None) -> int:
    """The bits of the pixels that `scale` is for. 1/255 is for 8, whatever the images have."""
    bits = set()
    for sample in (samples or ())[:: len(samples or ()) // _FOR_DEPTH + 1]:
        with suppress(EdgeCNNError):  # it is reported with the rest, later
            bits.add(8 * sample.pixels().itemsize)
    if bits:
        return (
            8
            if min(bits) == 16 and math.isclose(255 * (user.scale or 1), 1, rel_tol=0.01)
            else min(bits)
        )
    counts = user.scale and (
        user.scale < 1 / 1000 or (user.scale == 1 and max(user.mean or [0]) > 255)
    )
    return 16 if counts else 8


def choose_preprocessing(
    known: Preprocessing | None, trusted: bool, shape: Shape, head: HeadSpec, user: Options
) -> tuple[Preprocessing, tuple[str, ...]]:
    """The preprocessing, and the names of its parts that nobody confirmed."""
    channels, kind = shape[1], head_of(head)
    given: dict[str, Any] = {
        key: getattr(user, key)
        for key in (*_GUESSED, "crop_fraction")
        if getattr(user, key) is not None
    }
    for key in given.keys() & {"mean", "std"}:
        if len(given[key]) not in (1, channels):
            raise UsageError(
                f"{option(key)} needs one value, or one for each of the {channels} channels."
            )
        given[key] = tuple(map(float, given[key])) * (channels // len(given[key]))
    if "crop_fraction" in given:
        given["resize"] = "crop"
    spec = known
    if spec is None or spec.channels != channels:
        trusted = False
        spec = Preprocessing(0, 0, channels, mean=(0.0,) * channels, std=(1.0,) * channels)
        if channels == 3 and not given.keys() & {"scale", "mean", "std"}:
            spec = replace(spec, **kind.normalisation)
    spec = replace(spec, height=shape[2], width=shape[3], **{**kind.geometry, **given})
    if spec.resize != "crop":
        spec = replace(spec, crop_fraction=1.0)
    if spec.depth < 32 and max(spec.mean) > (2**spec.depth - 1) * spec.scale * 1.001:
        raise UsageError(
            f"The mean {max(spec.mean):g} is brighter than white, since pixels are first "
            f"multiplied by {spec.scale:g}. Add {option('scale', '1')}, or give {option('mean')} "
            f"and {option('std')} in those units."
        )
    settled = {*given, *(kind.geometry if user.head else ())}
    return spec, () if trusted else tuple(key for key in _GUESSED if key not in settled)
