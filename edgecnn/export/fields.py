"""Finding outputs that mix ranges, such as boxes in pixels beside scores from 0 to 1."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgecnn.export.images import Images, run_all
from edgecnn.export.passes.gains import scale_output
from edgecnn.export.targets.base import Writer
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.runtime.board.manifest import Manifest
from edgecnn.runtime.board.spec import Array, Field, Head, Tensor

_FOR_FIELDS = 8
_GAP = 4  # ranges this many times apart, with none between them, belong to different fields
_SPREAD = 8  # a smaller difference between the fields costs under three bits
_MOST_FIELDS = 32  # more than this is a feature map with uneven channels, not a record


def with_fields(graph: Graph, manifest: Manifest, images: Images, writer: Writer) -> Manifest:
    """Finds the outputs' fields. Where the outputs are int8, the graph gets their gains."""
    if manifest.head.kind not in ("raw", "yolov8"):
        return manifest
    samples = run_all(Executor(graph), images[:_FOR_FIELDS], "Looking at the outputs")
    outputs = []
    for tensor, values in zip(manifest.outputs, samples, strict=True):
        tensor = find_fields(tensor, values, manifest.head)
        if writer.integer_outputs and writer.precision == "int8":
            scale_output(graph, tensor.name, 1 / tensor.gains())
        else:
            tensor = replace(tensor, fields=tuple(replace(f, gain=1.0) for f in tensor.fields))
        outputs.append(tensor)
    return replace(manifest, outputs=tuple(outputs))


def find_fields(tensor: Tensor, values: Array, head: Head) -> Tensor:
    """`tensor` with its fields, if it has any. Each gain is the field's range over the smallest."""
    if head.kind == "yolov8":
        return _with_fields(tensor, 1, np.arange(tensor.shape[1]) < 4, _ranges(values, 1))
    best, widest = tensor, float(_SPREAD)
    for axis in range(len(tensor.shape)):
        ranges = _ranges(values, axis)
        ordered = np.sort(ranges)
        levels = np.searchsorted(ordered[1:][ordered[1:] >= _GAP * ordered[:-1]], ranges, "right")
        candidate = _with_fields(tensor, axis, levels, ranges)
        spread = max(field.gain for field in candidate.fields)
        if spread >= widest and len(candidate.fields) <= _MOST_FIELDS:
            best, widest = candidate, spread
    return best


def parts(tensor: Tensor) -> Iterator[tuple[str, tuple[slice, ...]]]:
    """Each field's name, and its place in the outputs of several images stacked."""
    if not tensor.fields:
        yield tensor.name, ()
    for field in tensor.fields:
        name = f"{tensor.name}[{':, ' * tensor.field_axis}{field.start}:{field.stop}]"
        yield name, (*[slice(None)] * (tensor.field_axis + 1), slice(field.start, field.stop))


def _ranges(values: Array, axis: int) -> Array:
    """The largest magnitude at each index. A score that stayed low may still reach 1."""
    others = tuple(a for a in range(values.ndim) if a != axis + 1)
    low, high = values.min(others), values.max(others)
    return np.where((low >= 0) & (high <= 1), 1, np.maximum(-low, high))


def _with_fields(tensor: Tensor, axis: int, levels: Array, ranges: Array) -> Tensor:
    peaks = {level: float(ranges[levels == level].max()) for level in np.unique(levels)}
    starts = [0, *(np.flatnonzero(levels[1:] != levels[:-1]) + 1).tolist()]
    fields = tuple(
        Field(start, stop, peaks[levels[start]] / min(peaks.values()))
        for start, stop in zip(starts, [*starts[1:], len(levels)], strict=True)
    )
    return replace(tensor, field_axis=axis, fields=fields)
