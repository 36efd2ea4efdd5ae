"""Finding a YOLO's boxes in its graph, as they are before they are placed on the image.

They are recognised by their values, so it does not matter how the model spells its decoding.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from edgecnn.backends.base import plain_ends
from edgecnn.board.head import HeadSpec
from edgecnn.board.manifest import Manifest
from edgecnn.calibration.images import generated_feed
from edgecnn.core.arrays import Array, Feed
from edgecnn.export.draft import Draft
from edgecnn.frontend.source import Source
from edgecnn.graph.build import Builder
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.runtime.cells import CellDetector, Cells
from edgecnn.runtime.heads import head_of

_BOXES, _POINTS = "cell_boxes", "cell_keypoints"
_STRIDES, _PRIORS_PER_CELL = (8, 4, 16), (3, 1, 2, 4)
_ALIKE = 2e-3


def with_cell_boxes(draft: Draft) -> Draft:
    """With them as a further output, if its outputs are rounded and it has such boxes."""
    graph, manifest, head = draft.graph, draft.manifest, head_of(draft.manifest.head)
    rounded = draft.backend.integer_outputs and manifest.precision.integer and draft.steps is None
    if not rounded or not isinstance(head, CellDetector) or not manifest.preprocessing:
        return draft
    if (
        manifest.batch > 1
        or len(graph.outputs) != head.reads
        or graph.outputs.keys() & {_BOXES, _POINTS}
    ):
        return draft
    feed = generated_feed(0, manifest.inputs, manifest.preprocessing)
    [y, *_], seen = Executor(graph).tap(_behind_layers(graph), feed)
    first, values = y.numpy(), {name: x.numpy() for name, x in seen.items()}
    b = Builder(graph)
    found = (find(b, manifest, head.box_rows(first), values) for find in (_distances, _shares))
    for spec, name in chain(*found):
        outputs = {**graph.outputs, _BOXES: name}
        if spec.keypoints:
            pointed = replace(head, spec=replace(spec, traits=(*spec.traits, "cell_points")))
            if points := _points(b, pointed.further_outputs(first, manifest.frame)[1], values):
                spec, outputs[_POINTS] = pointed.spec, points
        graph = b.graph.ending_at(outputs)
        manifest = replace(manifest, head=spec, outputs=plain_ends(graph)[1])
        return replace(draft, graph=graph, manifest=manifest)
    return draft


def giving_cell_boxes(source: Source, manifest: Manifest) -> Source:
    """With the further outputs that the manifest has, worked out from its own boxes."""
    head = head_of(manifest.head)
    if not isinstance(head, CellDetector) or not manifest.head.stride:
        return source

    def run(feed: Feed) -> list[Array]:
        outputs = source.run(feed)
        return [*outputs, *head.further_outputs(outputs[0], manifest.frame)]

    return replace(source, run=run)


def _behind_layers(graph: Graph) -> set[str]:
    """The tensors that the first output is made from, as far back as layers that mix channels."""
    names = {next(iter(graph.outputs.values()))}
    for node in reversed(graph.nodes):
        if node.output in names and not (node.weighted and not graph.is_depthwise(node)):
            names.update(graph.activations(node))
    return names


def _grids(manifest: Manifest, items: int, per_cell: int) -> Iterator[tuple[HeadSpec, Cells]]:
    for spec in (replace(manifest.head, stride=stride, boxes=per_cell) for stride in _STRIDES):
        if cells := Cells.of(spec, manifest.frame, items):
            yield spec, cells


def _distances(
    b: Builder, manifest: Manifest, boxes: Array, values: dict[str, Array]
) -> Iterator[tuple[HeadSpec, str]]:
    for spec, cells in _grids(manifest, len(boxes), 0):
        wanted = cells.values(boxes, "corners" in spec.traits).T[None]
        for name, x in values.items():
            if x.shape == wanted.shape and np.allclose(x, wanted, 0, _ALIKE):
                yield spec, name


def _points(b: Builder, wanted: Array, values: dict[str, Array]) -> str | None:
    """Models count them from the cell's centre, or from its corner."""
    for name, x in ((name, x) for name, x in values.items() if x.size == wanted.size):
        for shift in (0.0, -0.5):
            if np.allclose(x.reshape(wanted.shape) + shift, wanted, 0, _ALIKE):
                return b.reshape(b.add("Add", name, shift) if shift else name, wanted.shape)
    return None


def _shares(
    b: Builder, manifest: Manifest, boxes: Array, values: dict[str, Array]
) -> Iterator[tuple[HeadSpec, str]]:
    """Each grid has a tensor of its own, with a row of 5 + classes sigmoids for each item."""
    width = manifest.head.classes + 5
    tables = {n: x.reshape(-1, width)[:, :4] for n, x in values.items() if x.shape[-1:] == (width,)}
    for spec, cells in (x for n in _PRIORS_PER_CELL for x in _grids(manifest, len(boxes), n)):
        wanted, names = ((boxes[:, :2] - cells.centres) / cells.strides + 1) / 2, []
        for part in (wanted[cells.strides[:, 0] == s] for s in np.unique(cells.strides)):
            fitting = (n for n, x in tables.items() if len(x) == len(part))
            names += [n for n in fitting if np.allclose(tables[n][:, :2], part, 0, _ALIKE)][:1]
        if len(names) != len(np.unique(cells.strides)):
            continue
        shares = np.concatenate([tables[name] for name in names])
        sizes, squares = boxes[:, 2:], np.square(2 * shares[:, 2:])
        groups = (cells.groups == group for group in np.unique(cells.groups))
        priors = np.array([sizes[g].sum(0) / (squares[g].sum(0) + 1e-30) for g in groups])
        if priors.min() > 0 and np.allclose(squares * priors[cells.groups], sizes, _ALIKE, _ALIKE):
            rows = (b.reshape(name, (1, len(tables[name]), width)) for name in names)
            joined = b.add("Concat", *(b.slice(x, {2: range(4)}) for x in rows), axis=1)
            spec = replace(spec, priors=tuple(priors.ravel().tolist()))
            yield spec, b.transpose(joined, (0, 2, 1))
