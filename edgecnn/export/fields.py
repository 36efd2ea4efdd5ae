"""Finding outputs that mix ranges, such as boxes in pixels beside scores from 0 to 1."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgecnn.backends.base import Writer
from edgecnn.board.manifest import Manifest
from edgecnn.board.spec import Field, HeadSpec, Tensor
from edgecnn.core.arrays import Array
from edgecnn.export.describe import RAW
from edgecnn.graph.core import Graph
from edgecnn.passes.gains import scale_output
from edgecnn.verification.parts import SPREAD, levels, with_parts
from edgecnn.verification.spans import count_spans
from edgecnn.verification.structure import Structure

_MOST_SPANS = 32  # more than this is a feature map with uneven channels, not a record
_MOST_FIELDS = 4096  # each is a line in the manifest and in the header


def with_fields(
    manifest: Manifest, samples: Sequence[Array], structures: Sequence[Structure]
) -> Manifest:
    """The outputs with their fields and their parts. `samples` are a few images' values."""
    outputs = []
    for index, tensor in enumerate(manifest.outputs):
        head = RAW if index else manifest.head
        if head.kind in ("raw", "yolov8"):
            tensor = _find_fields(tensor, samples[index], head, structures[index])
        outputs.append(with_parts(tensor, samples[index], head, structures[index]))
    return replace(manifest, outputs=tuple(outputs))


def apply_gains(graph: Graph, manifest: Manifest, writer: Writer) -> Manifest:
    """Where the outputs are int8, the graph gets the fields' gains. Elsewhere they become 1."""
    if writer.integer_outputs and writer.precision == "int8":
        for tensor in manifest.outputs:
            scale_output(graph, tensor.name, 1 / tensor.gains())
        return manifest
    plain = (
        replace(tensor, fields=tuple(replace(field, gain=1.0) for field in tensor.fields))
        for tensor in manifest.outputs
    )
    return replace(manifest, outputs=tuple(plain))


def _find_fields(tensor: Tensor, values: Array, head: HeadSpec, structure: Structure) -> Tensor:
    """`tensor` with its fields, if it has any. Each gain is the field's range over the smallest."""
    if head.kind == "yolov8":
        scores = np.arange(tensor.shape[1]) >= 4
        return _with_fields(tensor, 1, scores, _ranges(values, 1, scores))
    best, widest = tensor, float(SPREAD)
    for axis in range(len(tensor.shape)):
        _, scores = structure.along(axis, tensor.shape)
        ranges = _ranges(values, axis, scores)
        # The graph knows its scores even where the other ranges leave no gap down to them.
        for labels in (np.where(scores, -1, levels(ranges)), scores):
            candidate = _with_fields(tensor, axis, labels, ranges)
            spread = max(field.gain for field in candidate.fields)
            if spread < widest or len(candidate.fields) > _MOST_FIELDS:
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
