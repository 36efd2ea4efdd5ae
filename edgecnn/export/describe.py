"""Preprocessing, head and labels: from the user's options, then the model, then custom."""

from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from edgecnn.backends.base import float_ends
from edgecnn.board.engine import engines
from edgecnn.board.manifest import FORMAT, Manifest
from edgecnn.board.spec import HeadSpec, Preprocessing
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError, UsageError, option
from edgecnn.data.generated import generated_image
from edgecnn.export.options import Job, Options
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Graph
from edgecnn.runtime.answers import Labels
from edgecnn.runtime.heads import RAW, head_of, kinds
from edgecnn.runtime.preprocess import preprocess
from edgecnn.verification.parts import is_record
from edgecnn.verification.structure import Structure

_PROBES = 4
_GUESSED = ("resize", "interpolation", "bgr", "scale", "mean", "std")


def describe(source: Source, graph: Graph, structures: list[Structure], job: Job) -> Manifest:
    """What is known before anything is written."""
    user, labels = job.options, source.labels if job.labels is None else job.labels
    head = source.head
    if head is None or user.head not in (None, head.kind):
        head = _choose_head(source, structures, user, labels)
    if labels is not None and head_of(head).decodes and len(labels) != head.classes:
        raise EdgeCNNError(
            f"There are {len(labels)} labels, but the model has {head.classes} classes. "
            "Give one name per line, in the model's order."
        )
    spec, assumed = choose_preprocessing(
        source.preprocessing, not source.assumed, source.shape, head, user
    )
    if source.head is None and user.head is None:
        assumed += ("head",)
    tools = ("edgecnn", "torch", "onnx", *(m for e in engines().values() for m in e.modules))
    return Manifest(
        FORMAT,
        source.name,
        job.device.target,
        job.precision,
        source.weights,
        spec,
        head,
        *float_ends(graph),
        assumed=assumed,
        tools={d.name: d.version for name in tools for d in metadata.distributions(name=name)},
        labels=labels,
    )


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
    if max(spec.mean) > 255 * spec.scale * 1.001:
        raise UsageError(
            f"The mean {max(spec.mean):g} is brighter than white, since pixels are first "
            f"multiplied by {spec.scale:g}. Add {option('scale', '1')}, or give {option('mean')} "
            f"and {option('std')} in those units."
        )
    settled = {*given, *(kind.geometry if user.head else ())}
    return spec, () if trusted else tuple(key for key in _GUESSED if key not in settled)


def _choose_head(
    source: Source, structures: list[Structure], user: Options, labels: Labels
) -> HeadSpec:
    """Unless the user names one, the outputs and the labels decide."""
    spec, _ = choose_preprocessing(None, False, source.shape, RAW, user)

    def probe(seed: int) -> list[Array]:
        return source.run(preprocess(generated_image(seed, spec.height, spec.width), spec))

    outputs = probe(0)
    if user.head is None:
        # Any vector passes for a head that always answers, so those come last.
        ranked = sorted(kinds().values(), key=lambda kind: kind.always_answers)
        head = next(filter(None, (kind.recognise(outputs, labels) for kind in ranked)), RAW)
        if head is RAW or labels is not None:
            return head
        vectors = np.stack([outputs[0], *(probe(seed)[0] for seed in range(1, _PROBES))])
        return RAW if is_record(vectors, structures[0]) else head
    if asked := kinds()[user.head].read(outputs, labels):
        return asked
    found = ", ".join(str(list(output.shape)) for output in outputs)
    raise EdgeCNNError(
        f"{option('head', user.head)} needs {kinds()[user.head].layout}, but the model gives "
        f"{found}. Use {option('head', 'raw')}."
    )
