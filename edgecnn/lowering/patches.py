"""Two rewrites that trade work for RAM, and change no integer: wider kernels, and patches.

In patch-based inference, the first operators run on one band of rows at a time, so that their
large feature maps never exist whole. The rows that neighbouring patches share are computed twice.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgecnn.lowering.memory import needs
from edgecnn.lowering.program import CONVOLUTIONS, Op, Program, Tensor

_WINDOWED = (*CONVOLUTIONS, "MAX_POOL_2D")
_POINTWISE = ("PRELU", "QUANTIZE", "CAST", "MAXIMUM", "MINIMUM")  # beside those that work in place

Held = dict[Tensor, tuple[Tensor, range]]  # for a tensor, another that holds those of its rows


def widened(program: Program, limit: int) -> Program:
    """Without the padded input of each convolution that needs more than `limit` bytes."""
    operators, sizes = program.operators, needs(program)
    reads = Counter([*program.outputs, *(t for op in operators for t in op.inputs)])
    pads = {op.output: step for step, op in enumerate(operators) if op.kind == "PAD"}
    result, spared = program.with_operators([]), []
    for step, op in enumerate(operators):
        x = op.inputs[0]
        padded = op.kind in CONVOLUTIONS and x in pads and reads[x] == 1 and not op.window.same
        tight = padded and max(sizes[pads[x]], sizes[step]) > limit
        if tight and _widen(result, operators[pads[x]], op):
            spared.append(operators[pads[x]])
        else:
            result.operators.append(op)
    return result.with_operators(op for op in result.operators if op not in spared)


def _widen(p: Program, pad: Op, convolution: Op) -> bool:
    """A last row and column of zeros can make SAME pad as torch does at a stride of 2."""
    (x, pairs), (_, weight, bias), y = pad.inputs, convolution.inputs, convolution.output
    if pairs.array[[0, 3]].any():
        return False
    for rows, columns in itertools.product((0, 1), repeat=2):
        wider = np.pad(weight.array, ((0, 0), (0, rows), (0, columns), (0, 0)))
        window = replace(convolution.window, kernel=wider.shape[1:3], same=True)
        same = window.pads_as_same(x.shape[1:3], pairs.array[1:3, 0].tolist(), y.shape[1:3])
        if same and wider.size - weight.array.size < x.nbytes:
            inputs = [x, p.per_channel(wider, weight.scales, weight.axis), bias]
            p.repeat(convolution, inputs, y, window=window)
            return True
    return False


def cuts(program: Program) -> Iterator[int]:
    """Each number of first operators that can run in patches, and leave one tensor for the rest."""
    last, alive = program.last_reads(), set[Tensor]()
    for step, op in enumerate(itertools.takewhile(_by_rows, program.operators)):
        alive = {t for t in (*alive, *op.outputs) if last.get(t, 0) > step}
        if alive == set(op.outputs):
            yield step + 1


def _by_rows(op: Op) -> bool:
    shape = op.output.shape
    if len(shape) != 4 or shape[0] != 1:
        return False
    if op.kind in (*_WINDOWED, "PAD"):
        return op.kind != "PAD" or not op.inputs[1].array[[0, 3]].any()
    across = op.kind == "CONCATENATION" and op.axis > 1
    fitting = ((1, 1, 1, *t.shape)[-3] == (shape[1] if t in op.reads else 1) for t in op.inputs)
    return (across or op.in_place or op.kind in _POINTWISE) and bool(op.reads) and all(fitting)


def in_patches(program: Program, cut: int, count: int) -> Program:
    """With its first `cut` operators in `count` patches."""
    first, p = program.operators[:cut], program.with_operators([])
    edges = [first[-1].output.shape[1] * n // count for n in range(count + 1)]
    plans = [_wanted(first, range(*pair)) for pair in itertools.pairwise(edges)]
    inputs = [tensor for tensor in program.inputs if tensor in plans[0]]
    left: Held = {tensor: (tensor, range(tensor.shape[1])) for tensor in inputs}
    patches = []
    for number, wanted in enumerate(plans, 1):
        held = {t: (_rows_of(p, left, t, wanted[t]), wanted[t]) for t in inputs}
        # Of the input, only what later patches need stays in memory.
        for tensor in inputs if number < count else ():
            later = [each[tensor] for each in plans[number:]]
            rows = range(min(each.start for each in later), max(each.stop for each in later))
            left[tensor] = _rows_of(p, left, tensor, rows), rows
        patches.append(_patch(p, first, wanted, held))
    p.add("CONCATENATION", patches, first[-1].output, axis=1)
    p.operators += program.operators[cut:]
    return p


def _wanted(operators: list[Op], rows: range) -> dict[Tensor, range]:
    """Each tensor's rows, for those of the last operator's output."""
    wanted = {operators[-1].output: rows}
    for op in reversed(operators):
        needed, _ = _window(op, wanted[op.output])
        for tensor in op.reads:
            known = wanted.get(tensor, needed)
            wanted[tensor] = range(min(known.start, needed.start), max(known.stop, needed.stop))
    return wanted


def _with_rows(p: Program, x: Tensor, rows: range) -> Tensor:
    return p.like(x, (x.shape[0], len(rows), *x.shape[2:]))


def _rows_of(p: Program, held: Held, tensor: Tensor, part: range) -> Tensor:
    x, has = held[tensor]
    if part == has:
        return x
    band, starts = _with_rows(p, tensor, part), (0, part.start - has.start, 0, 0)
    return p.add("SLICE", [x, p.ints(starts), p.ints(band.shape)], band)


def _patch(p: Program, operators: list[Op], wanted: dict[Tensor, range], held: Held) -> Tensor:
    """Adds the operators that give the last one's `wanted` rows."""
    for op in operators:
        needed, made = _window(op, wanted[op.output])
        inputs = [_rows_of(p, held, t, needed) if t in op.reads else t for t in op.inputs]
        held[op.output] = _with_rows(p, op.output, made), made
        if op.kind == "PAD":
            pads = inputs[1].array.copy()
            pads[1] = needed.start + pads[1, 0] - made.start, made.stop - pads[1, 0] - needed.stop
            inputs[1] = p.ints(pads)
        p.repeat(op, inputs, held[op.output][0])
    return _rows_of(p, held, op.output, wanted[op.output])


def _window(op: Op, rows: range) -> tuple[range, range]:
    """The input's rows for those of the output, and all that the operator then makes of them."""
    size = op.reads[0].shape[1:3]
    if op.kind == "PAD":
        top = int(op.inputs[1].array[1, 0])
        start = min(max(rows.start - top, 0), size[0] - 1)
        stop = max(min(rows.stop - top, size[0]), start + 1)
        return range(start, stop), range(min(rows.start, start + top), max(rows.stop, stop + top))
    stride, reach = op.window.strides[0], op.window.reach[0]
    if not op.window.same:
        return range(rows.start * stride, (rows.stop - 1) * stride + reach), rows
    # A band that starts on a stride, and ends as the feature map does, is padded as the whole is.
    # The rows that this padding spoils lie outside those that are wanted.
    top = max(op.window.same_pads(size)[0], 0)
    start = max(rows.start * stride - top, 0) // stride * stride
    if op.kind in CONVOLUTIONS and reach > 1 and not op.inputs[1].array[:, -1].any():
        reach -= 1  # the last row of a widened kernel
    stop = (rows.stop - 1) * stride + max(reach - top, 1)
    stop = min(stop + (size[0] - stop) % stride, size[0])
    return range(start, stop), range(start // stride, math.ceil(stop / stride))
