"""Finding outputs that mix ranges, such as boxes in pixels beside scores from 0 to 1."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgecnn.board.spec import Field, Tensor
from edgecnn.calibration.floats import float_would_help
from edgecnn.calibration.images import Images, run_all, split_images
from edgecnn.core.arrays import Array
from edgecnn.export.draft import Draft
from edgecnn.graph.execute import Executor
from edgecnn.passes.gains import scale_output
from edgecnn.runtime.head import Head
from edgecnn.runtime.heads import head_of
from edgecnn.verification.comparison import Runs
from edgecnn.verification.offsets import Offsets
from edgecnn.verification.parts import SPREAD, levels, with_parts
from edgecnn.verification.rewritten import check_source
from edgecnn.verification.spans import count_spans
from edgecnn.verification.structure import Structure

_IMAGES, _FOR_OFFSETS = 8, 24
_TO_SCORES = 2  # a spread: further images may widen it until the scores' steps are too coarse
_MOST_SPANS = 32  # more than this is a feature map with uneven channels, not a record
_MOST_FIELDS = 4096  # each is a line in the manifest and in the header


def with_fields(draft: Draft, images: Images, structures: Sequence[Structure]) -> Draft:
    """With the outputs' offsets, fields and parts. Every field's gain is yet to apply."""
    samples = run_all(Executor(draft.graph), images[:_IMAGES], "Looking at the outputs")
    check_source(draft.manifest, samples)
    outputs = []
    for index, tensor in enumerate(draft.manifest.outputs):
        head = head_of(draft.manifest.head, index)
        structure = structures[min(index, len(structures) - 1)]  # a head knows any that we helped
        mixes = head.mixes_ranges and not head.output
        if mixes and draft.graph.outputs[tensor.name] not in draft.graph.exact:
            tensor = _find_fields(tensor, samples[index], head, structure)
        outputs.append(with_parts(tensor, samples[index], head, structure))
    manifest = replace(draft.manifest, outputs=tuple(outputs))
    offsets = Offsets.of(manifest, samples)
    if offsets.values:
        offsets = Offsets.of(manifest, *_more_samples(draft, images))
        some = images[:_FOR_OFFSETS]
        helped = (
            i for i in offsets.crowded if float_would_help(draft.graph, outputs[i].name, some)
        )
        offsets = replace(offsets, crowded=frozenset(helped))
    return replace(draft, manifest=manifest, offsets=offsets)


def _more_samples(draft: Draft, images: Images) -> Iterator[Runs]:
    """Generated pictures tell the model's own constants from those of a scene that never moves."""
    sets, manifest = [images[:_FOR_OFFSETS]], draft.manifest
    if manifest.preprocessing and not images.generated:
        sets.append(split_images(None, manifest.inputs, manifest.preprocessing, 0).held_out)
    return (run_all(Executor(draft.graph), each, "Looking at the outputs") for each in sets)


def with_gains(draft: Draft) -> Draft:
    """Where an output is of integers, the graph gets its fields' gains. Elsewhere they become 1."""
    graph, manifest, outputs = draft.graph, draft.manifest, []
    rounded = draft.backend.integer_outputs and manifest.precision.integer and draft.steps is None
    for index, tensor in enumerate(manifest.outputs):
        if rounded and index not in draft.offsets.crowded:
            graph = scale_output(graph, tensor.name, 1 / tensor.gains())
        else:
            tensor = replace(tensor, fields=tuple(replace(f, gain=1.0) for f in tensor.fields))
        outputs.append(tensor)
    return replace(draft, graph=graph, manifest=replace(manifest, outputs=tuple(outputs)))


def _find_fields(tensor: Tensor, values: Array, head: Head, structure: Structure) -> Tensor:
    """`tensor` with its fields, if it has any. Each gain is the field's range over the smallest."""
    if known := head.parts(tensor.shape):
        axis, labels, scores = known
        return _with_fields(tensor, axis, labels, _ranges(values, axis, scores))
    best, widest = tensor, 0.0
    for axis in range(len(tensor.shape)):
        _, scores = structure.along(axis, tensor.shape)
        ranges = _ranges(values, axis, scores)
        # The graph knows its scores even where the other ranges leave no gap down to them.
        for labels, least in ((np.where(scores, -1, levels(ranges)), SPREAD), (scores, _TO_SCORES)):
            candidate = _with_fields(tensor, axis, labels, ranges)
            spread = max(field.gain for field in candidate.fields)
            if spread < max(widest, least) or len(candidate.fields) > _MOST_FIELDS:
                continue
            if labels is scores or count_spans(labels) <= _MOST_SPANS:
                best, widest = candidate, spread
                break
    return best


def _ranges(values: Array, axis: int, scores: Array) -> Array:
    """The largest magnitude at each index.

    A score that stayed low may still reach 1. So may what looks like one, beside larger values.
    """
    others = tuple(a for a in range(values.ndim) if a != axis + 1)
    low, high = values.min(others), values.max(others)
    peaks = np.maximum(-low, high)
    alike = np.where((low >= 0) & (high <= 1), min(float(peaks.max()), 1) or 1, peaks)
    return np.where(scores, 1, alike)


def _with_fields(tensor: Tensor, axis: int, labels: Array, ranges: Array) -> Tensor:
    peaks = {label: float(ranges[labels == label].max()) for label in np.unique(labels)}
    starts = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist()]
    fields = tuple(
        Field(start, stop, peaks[labels[start]] / min(peaks.values()))
        for start, stop in zip(starts, [*starts[1:], len(labels)], strict=True)
    )
    return replace(tensor, field_axis=axis, fields=fields)
