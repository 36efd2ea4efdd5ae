"""Where each tensor lies in the arena.

TFLite Micro's own planner gives every tensor bytes of its own. Here a reshape, a band of rows and
a part of a join lie within their neighbour, and a pointwise operator or a padding works in place.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgecnn.backends.tflite.file import ModelFile

METADATA = "OfflineMemoryAllocation"
ALIGNMENT = 16
_MOST_PAIRS = 20_000_000  # of buffers that a search compares, which takes about a second
_IN_PLACE = ("ADD", "SUB", "MUL", "LOGISTIC", "TANH", "RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH")


@dataclass
class _Buffer:
    """It is alive from the operator `first` to `last`."""

    size: int
    first: int
    last: int
    offset: int = 0


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class MemoryPlan:
    """With `joins`, the parts of a join are made in place, and so all of it is alive early."""

    @staticmethod
    def best(file: ModelFile) -> "MemoryPlan":
        plans = (MemoryPlan(file, joins) for joins in (True, False))
        return min(plans, key=lambda plan: max(plan.profile, default=0))

    def __init__(self, file: ModelFile, joins: bool = True) -> None:
        self._file, operators = file, file.graph.operators
        self._first = dict.fromkeys(file.graph.inputs, 0)
        self._first |= {t: n for n, op in enumerate(operators) for t in op.outputs}
        self._last = self._first | {
            t: n for n, op in enumerate(operators) for t in file.activations(op)
        }
        self._last |= dict.fromkeys(file.graph.outputs, len(operators))
        self._within: dict[int, tuple[int, int]] = {}  # another tensor, and how far into it
        self._overwritten: set[int] = set()  # by their last reader, so nothing can be their view
        for step, operator in reversed(list(enumerate(operators))):
            self._pad(step, operator)
            if joins:
                self._join(step, operator)

        self._buffers: dict[int, _Buffer] = {}
        for tensor in file.graph.inputs:
            self._place(tensor)
        for step, operator in enumerate(operators):
            if operator.outputs[0] not in self._within:
                self._reuse(step, operator)
            for tensor in operator.outputs:
                self._place(tensor)

    @property
    def profile(self) -> list[int]:
        """The bytes that are alive at each operator. No plan needs less than the largest."""
        return _alive(list(self._buffers.values()), len(self._file.graph.operators))

    def offsets(self, scratch: Sequence[int] = ()) -> tuple[list[int], int]:
        """For each tensor, or -1 for a constant, and the bytes that they span with the gaps left
        for `scratch`: before the first operator, during each, and after the last.

        Each buffer in turn takes the lowest place that is free, so their order is searched for.
        """
        # Steps count from 1 here, and the inputs are alive from 0.
        inputs = {self._root(tensor)[0] for tensor in self._file.graph.inputs}
        placed = {
            root: _Buffer(b.size, 0 if root in inputs else b.first + 1, b.last + 1)
            for root, b in self._buffers.items()
        }
        gaps = (_Buffer(aligned(size), step, step) for step, size in enumerate(scratch) if size)
        buffers = [*placed.values(), *gaps]
        profile = _alive(buffers, len(self._file.graph.operators) + 2)
        orders = (
            sorted(buffers, key=lambda b: -b.size),
            sorted(buffers, key=lambda b: -b.size * (b.last - b.first + 1)),
            sorted(
                buffers, key=lambda b: (-max(profile[b.first : b.last + 1], default=0), b.first)
            ),
            sorted(buffers, key=lambda b: (b.first - b.last, -b.size)),
        )
        span = _pack(_improved(min(orders, key=_pack), max(profile)))
        places = (
            self._root(t) if t in self._first else None
            for t in range(len(self._file.graph.tensors))
        )
        return [placed[p[0]].offset + p[1] if p else -1 for p in places], span

    def _root(self, tensor: int) -> tuple[int, int]:
        offset = 0
        while tensor in self._within:
            tensor, further = self._within[tensor]
            offset += further
        return tensor, offset

    def _place(self, tensor: int) -> None:
        root, offset = self._root(tensor)
        size = aligned(max(self._file.nbytes(root), offset + self._file.nbytes(tensor)))
        buffer = self._buffers.setdefault(root, _Buffer(size, self._first[tensor], 0))
        buffer.size = max(buffer.size, size)
        buffer.last = max(buffer.last, self._last[tensor])

    def _pad(self, step: int, operator: Any) -> None:
        """A map that is to be padded is made near the end of the padded one. The kernels copy it
        forwards, and it lies so far on that no row is copied onto itself."""
        file, kind, result = self._file, self._file.kind(operator), operator.outputs[0]
        ending = [
            t for t in file.activations(operator) if self._last[t] == step and t not in self._within
        ]
        if kind in ("PAD", "PADV2") and len(file.shape(result)) == 4:
            if ending and result not in self._within:
                [source], below = ending, int(file.values(operator.inputs[1])[1, 1])
                batch, rows, *_ = file.shape(result)
                row = file.nbytes(result) // (batch * rows)
                offset = file.nbytes(result) - file.nbytes(source) + (0 if below else row)
                self._within[source] = result, aligned(offset)
                self._overwritten.add(source)
        elif kind in _IN_PLACE and result in self._overwritten:
            for source in [t for t in ending if self._alike(t, result)][:1]:
                self._within[source] = result, 0
                self._overwritten.add(source)

    def _alike(self, one: int, other: int) -> bool:
        file = self._file
        return (file.shape(one), file.dtype(one)) == (file.shape(other), file.dtype(other))

    def _join(self, step: int, operator: Any) -> None:
        """Parts that follow one another in memory are made where they will end up."""
        file, [joined, *_] = self._file, operator.outputs
        if file.kind(operator) != "CONCATENATION":
            return
        if math.prod(file.shape(joined)[: operator.builtinOptions.axis]) > 1:
            return
        offset = 0
        for part in operator.inputs:
            if (
                self._last.get(part) == step
                and part not in self._within
                and part not in file.graph.inputs
                and not offset % ALIGNMENT
            ):
                self._within[part] = joined, offset
                if joined in self._overwritten:
                    self._overwritten.add(part)
            offset += file.nbytes(part)

    def _reuse(self, step: int, operator: Any) -> None:
        file, kind, result = self._file, self._file.kind(operator), operator.outputs[0]
        sources = file.activations(operator)
        if not sources or any(parent == result for parent, _ in self._within.values()):
            return
        if kind not in _IN_PLACE and sources[0] in self._overwritten:
            return
        if kind == "RESHAPE":
            self._within[result] = sources[0], 0
        elif kind == "SLICE" and (start := self._band_start(operator)) is not None:
            self._within[result] = sources[0], start
        elif kind in _IN_PLACE:
            for source in sources:
                root = self._root(source)[0]
                apart = all(each == source or self._root(each)[0] != root for each in sources)
                ends = max(self._buffers[root].last, self._last[root]) == step
                if apart and ends and self._alike(source, result):
                    self._within[result] = source, 0
                    return

    def _band_start(self, operator: Any) -> int | None:
        """In bytes, if the slice is most of its tensor's rows. A small one would keep all the rest
        alive, and so would one that is kept to be sliced again."""
        file, (source, starts, _), [band] = self._file, operator.inputs, operator.outputs
        whole, part, operators = file.shape(source), file.shape(band), file.graph.operators
        if len(whole) != 4 or whole[0] != 1 or whole[2:] != part[2:] or 2 * part[1] < whole[1]:
            return None
        readers = [file.kind(each) for each in operators if band in each.inputs]
        if set(readers) == {"SLICE"}:
            return None
        start = int(file.values(starts)[1]) * file.nbytes(source) // whole[1]
        return None if start % ALIGNMENT else start  # or a kernel's scratch could follow unaligned


def _alive(buffers: list[_Buffer], steps: int) -> list[int]:
    alive = np.zeros(steps, np.int64)
    for buffer in buffers:
        alive[buffer.first : buffer.last + 1] += buffer.size
    return [int(size) for size in alive]


def _improved(order: list[_Buffer], least: int) -> list[_Buffer]:
    """Moves a buffer that ends too high ahead of others, and keeps what does no harm."""

    def excess(buffers: list[_Buffer]) -> tuple[int, int]:
        return _pack(buffers), sum(max(b.offset + b.size - least, 0) for b in buffers)

    chooser, best = random.Random(0), excess(order)
    high = [b for b in order if b.offset + b.size > least]
    for _ in range(_MOST_PAIRS // max(len(order), 50) ** 2):
        if not high:
            break
        top = chooser.choice(high)
        moved = chooser.choice([b for b in order if b.first <= top.last and top.first <= b.last])
        trial = [b for b in order if b is not moved]
        trial.insert(chooser.randrange(len(order)), moved)
        if (found := excess(trial)) <= best:
            order, best, high = trial, found, [b for b in trial if b.offset + b.size > least]
    return order


def _pack(buffers: list[_Buffer]) -> int:
    for count, buffer in enumerate(buffers):
        beside = (b for b in buffers[:count] if b.first <= buffer.last and buffer.first <= b.last)
        buffer.offset = 0
        for other in sorted(beside, key=lambda b: b.offset):
            if other.offset < buffer.offset + buffer.size:
                buffer.offset = max(buffer.offset, other.offset + other.size)
    return max((buffer.offset + buffer.size for buffer in buffers), default=0)
