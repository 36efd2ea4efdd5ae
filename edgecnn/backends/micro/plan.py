"""Where each tensor lies in the arena.

TFLite Micro's own planner gives every tensor bytes of its own. Here a reshape, a band of rows and
a part of a join lie within their neighbour, and a pointwise operator works in place.
"""

import math
import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgecnn.backends.tflite.file import ModelFile

_ALIGNMENT = 16
_MOST_PAIRS = 20_000_000  # of buffers that a search compares, which takes about a second
_IN_PLACE = ("ADD", "SUB", "MUL", "LOGISTIC", "TANH", "RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH")


@dataclass
class _Buffer:
    """It is alive from the operator `first` to `last`."""

    size: int
    first: int
    last: int
    offset: int = 0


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
        for step in reversed(range(len(operators) * joins)):
            self._join(step, operators[step])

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
        alive = np.zeros(len(self._file.graph.operators) + 1, np.int64)
        for buffer in self._buffers.values():
            alive[buffer.first : buffer.last + 1] += buffer.size
        return [int(size) for size in alive[:-1]]

    def offsets(self) -> tuple[list[int], int]:
        """For each tensor, or -1 for a constant, and the bytes that they span. Each buffer in turn
        takes the lowest place that is free, so it is their order that is searched for."""
        buffers, profile = list(self._buffers.values()), self.profile or [0]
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
        return [self._buffers[p[0]].offset + p[1] if p else -1 for p in places], span

    def _root(self, tensor: int) -> tuple[int, int]:
        offset = 0
        while tensor in self._within:
            tensor, further = self._within[tensor]
            offset += further
        return tensor, offset

    def _place(self, tensor: int) -> None:
        root, _ = self._root(tensor)
        size = -(-self._file.nbytes(root) // _ALIGNMENT) * _ALIGNMENT
        buffer = self._buffers.setdefault(root, _Buffer(size, self._first[tensor], 0))
        buffer.last = max(buffer.last, self._last[tensor])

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
            ):
                self._within[part] = joined, offset
            offset += file.nbytes(part)

    def _reuse(self, step: int, operator: Any) -> None:
        file, kind, result = self._file, self._file.kind(operator), operator.outputs[0]
        sources = file.activations(operator)
        if not sources or any(parent == result for parent, _ in self._within.values()):
            return
        if kind == "RESHAPE":
            self._within[result] = sources[0], 0
        elif kind == "SLICE" and (start := self._band_start(operator)) is not None:
            self._within[result] = sources[0], start
        elif kind in _IN_PLACE:
            for source in sources:
                root = self._root(source)[0]
                apart = all(each == source or self._root(each)[0] != root for each in sources)
                alike = (file.shape(source), file.dtype(source)) == (
                    file.shape(result),
                    file.dtype(result),
                )
                ends = max(self._buffers[root].last, self._last[root]) == step
                if apart and alike and ends:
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
        return int(file.values(starts)[1]) * file.nbytes(source) // whole[1]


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
