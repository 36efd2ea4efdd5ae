"""YOLO's boxes as its layers give them: each relative to its cell of a grid.

One int8 scale across the whole image would put their edges pixels off, so such a file has these
values as a further output. edgecnn.h describes the grids, and the two forms that the values take.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgecnn.board.head import HeadSpec
from edgecnn.board.spec import Preprocessing, Tensor
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import EdgeCNNError
from edgecnn.runtime.detector import Detector
from edgecnn.runtime.views import MOST_PRIORS, Flag, Grids, Objects, view_of


@dataclass(frozen=True)
class Cells:
    """For each item: its cell's centre `[N, 2]`, its stride `[N, 1]` and its prior's number."""

    centres: Array
    strides: Array
    groups: Array
    priors: Array

    @staticmethod
    def of(head: HeadSpec, frame: Preprocessing, items: int) -> "Cells | None":
        """None unless whole grids have that many items."""
        rows: list[Array] = []
        stride = head.stride
        while sum(map(len, rows)) < items and stride < 2 * max(frame.height, frame.width):
            y, x = np.mgrid[0 : frame.height : stride, 0 : frame.width : stride] + stride / 2
            for _ in range(head.boxes or 1):
                rows.append(
                    np.stack(np.broadcast_arrays(x, y, stride, len(rows)), 2).reshape(-1, 4)
                )
            stride *= 2
        if sum(map(len, rows)) != items or len(rows) > MOST_PRIORS:
            return None
        table = np.concatenate(rows).astype(np.float32)
        priors = np.array(head.priors, np.float32).reshape(-1, 2)
        return Cells(table[:, :2], table[:, 2:3], table[:, 3].astype(int), priors)

    def boxes(self, values: Array, corners: bool) -> Array:
        """From `[N, 4]` to the same shape, in the input's pixels."""
        first, last = np.hsplit(values, 2)
        if len(self.priors):
            centres = self.centres + (2 * first - 1) * self.strides
            return np.hstack([centres, np.square(2 * last) * self.priors[self.groups]])
        first, last = self.centres - first * self.strides, self.centres + last * self.strides
        return np.hstack([first, last] if corners else [(first + last) / 2, last - first])

    def values(self, boxes: Array, corners: bool) -> Array:
        """The inverse of `boxes`."""
        first, last = np.hsplit(boxes, 2)
        if len(self.priors):
            shares = ((first - self.centres) / self.strides + 1) / 2
            return np.hstack([shares, np.sqrt(np.abs(last) / self.priors[self.groups]) / 2])
        first, last = (first, last) if corners else (first - last / 2, first + last / 2)
        return np.hstack(
            [(self.centres - first) / self.strides, (last - self.centres) / self.strides]
        )


class CellDetector(Detector):
    """Its boxes are the first four values of each item in its first output. If the spec has a
    `stride`, the output after those that it `reads` holds them again, as `[1, 4, N]`.
    With the trait `cell_points`, another has each keypoint's x and y, in cells from the centre."""

    def table_parts(self, shape: Shape) -> tuple[int, Array, Array] | None:
        """As `parts`, for the model's own outputs."""
        raise NotImplementedError

    def parts(self, shape: Shape) -> tuple[int, Array, Array] | None:
        if self.output < self.reads:
            return self.table_parts(shape)
        return 1, np.zeros(shape[1], int), np.zeros(shape[1], bool)

    def on_cells(self, objects: Objects, tensors: Sequence[Tensor]) -> Objects:
        """With the boxes of the further output, if `tensors` have it."""
        if not self.spec.stride or len(tensors) <= self.reads:
            return objects._replace(flags=objects.flags & ~Flag.CELL_POINTS)
        if Flag.CELL_POINTS in self.flags:
            rows = (range(start, 2 * self.spec.keypoints[0], 2) for start in (0, 1))
            x, y = (view_of(tensors, self.reads + 1, 1, each) for each in rows)
            objects = objects._replace(x=x, y=y)
        sizes = (*self.spec.priors, *[0.0] * 2 * MOST_PRIORS)[: 2 * MOST_PRIORS]
        grids = Grids(self.spec.stride, self.spec.boxes, sizes)
        return objects._replace(boxes=view_of(tensors, self.reads, 1, range(4)), grids=grids)

    def box_rows(self, first: Array) -> Array:
        """The boxes in the first output, as a view of shape `[N, 4]`."""
        return first[0, :, :4] if self.in_rows else first[0, :4].T

    def point_rows(self) -> Array:
        """Where the first output has each keypoint's x and y, as `[keypoints, 2]`."""
        count, width = self.spec.keypoints or (0, 0)
        return np.asarray(4 + self.spec.classes + width * np.arange(count)[:, None] + (0, 1))

    def further_outputs(self, first: Array, frame: Preprocessing) -> list[Array]:
        """Those that go with the first."""
        cells = self._cells(frame, len(boxes := self.box_rows(first)))
        further = [cells.values(boxes, Flag.CORNERS in self.flags).T]
        if Flag.CELL_POINTS in self.flags:
            further += [(first[0, self.point_rows()] - cells.centres.T) / cells.strides.T]
        return [y.reshape(1, -1, len(boxes)) for y in further]

    def as_source_gives(self, outputs: list[Array], frame: Preprocessing) -> list[Array]:
        """The further outputs' values take the place of the first's."""
        if not self.spec.stride:
            return outputs
        first, [boxes, *points] = outputs[0].copy(), outputs[self.reads :]
        cells = self._cells(frame, items := boxes.shape[2])
        self.box_rows(first)[:] = cells.boxes(boxes[0].T, Flag.CORNERS in self.flags)
        for each in points:
            offsets = each.reshape(-1, 2, items) * cells.strides.T
            first[0, self.point_rows()] = cells.centres.T + offsets
        return [first, *outputs[1 : self.reads]]

    def _cells(self, frame: Preprocessing, items: int) -> Cells:
        if cells := Cells.of(self.spec, frame, items):
            return cells
        raise EdgeCNNError("The bundle's head does not fit its outputs. Export it again.")
