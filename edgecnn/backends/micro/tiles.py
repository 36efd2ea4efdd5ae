"""Running a file's first operators on one band of rows at a time. The integers stay the same.

Early maps are the largest. A band needs a few rows from beyond its own at each layer, and those
are computed twice.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from edgecnn.backends.tflite.file import ModelFile
from edgecnn.backends.tflite.movement import CONCATENATION, PAD, SLICE

MOST_TILES = 10  # that TFLite Micro's join takes
_WINDOWED = ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D")
_POINTWISE = ("ADD", "SUB", "MUL", "LOGISTIC", "TANH", "RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH")
_POINTWISE_TOO = ("PRELU", "QUANTIZE", "CAST", "MAXIMUM", "MINIMUM")

Held = dict[int, tuple[int, range]]  # for a tensor, another that holds those of its rows


def cuts(file: ModelFile) -> Iterator[int]:
    """Each number of first operators that can be tiled, and that leave one map for the rest."""
    operators, graph = file.graph.operators, file.graph
    last = {t: n for n, op in enumerate(operators) for t in file.activations(op)}
    last |= dict.fromkeys(graph.outputs, len(operators))
    alive = set(graph.inputs)
    for step, operator in enumerate(operators):
        if not _by_rows(file, operator):
            return
        alive = {t for t in (*alive, *operator.outputs) if last.get(t, 0) > step}
        if alive - set(graph.inputs) == set(operator.outputs):
            yield step + 1


def _by_rows(file: ModelFile, operator: Any) -> bool:
    kind, shape = file.kind(operator), file.shape(operator.outputs[0])
    if len(shape) != 4 or shape[0] != 1:
        return False
    if kind in (*_WINDOWED, "PAD"):
        return kind != "PAD" or not file.values(operator.inputs[1])[[0, 3]].any()
    rows = ((1, 1, *file.shape(t))[-3] for t in operator.inputs if not file.is_constant(t))
    flat = ((1, 1, 1, *file.shape(t))[-3] == 1 for t in operator.inputs if file.is_constant(t))
    across = kind == "CONCATENATION" and operator.builtinOptions.axis > 1
    pointwise = across or kind in (*_POINTWISE, *_POINTWISE_TOO)
    return pointwise and set(rows) == {shape[1]} and all(flat)


def macs(file: ModelFile) -> int:
    total = 0
    for operator in file.graph.operators:
        if (kind := file.kind(operator)) in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            weight = file.shape(operator.inputs[1])
            each = math.prod(weight[:3] if kind == "DEPTHWISE_CONV_2D" else weight[1:])
            total += each * math.prod(file.shape(operator.outputs[0]))
    return total


def tiled(file: ModelFile, cut: int, count: int) -> ModelFile:
    first, rest = file.graph.operators[:cut], file.graph.operators[cut:]
    [end], result = first[-1].outputs, file.with_operators([])
    edges = [file.shape(end)[1] * n // count for n in range(count + 1)]
    plans = [_wanted(file, first, range(*pair)) for pair in itertools.pairwise(edges)]
    inputs = [tensor for tensor in file.graph.inputs if tensor in plans[0]]
    left: Held = {tensor: (tensor, range(file.shape(tensor)[1])) for tensor in inputs}
    bands = []
    for number, wanted in enumerate(plans, 1):
        held = {t: (_rows_of(result, left, t, wanted[t]), wanted[t]) for t in inputs}
        # Of the input, only what later bands need stays in memory.
        for tensor in inputs if number < count else ():
            later = [each[tensor] for each in plans[number:]]
            rows = range(min(each.start for each in later), max(each.stop for each in later))
            left[tensor] = _rows_of(result, left, tensor, rows), rows
        bands.append(_band(result, first, wanted, held))
    result.operator(CONCATENATION, bands, end, axis=1)
    result.graph.operators += rest
    return result


def _wanted(file: ModelFile, operators: list[Any], rows: range) -> dict[int, range]:
    """Each tensor's rows, for those of the last operator's output."""
    wanted = {operators[-1].outputs[0]: rows}
    for operator in reversed(operators):
        needed, _ = _window(file, operator, wanted[operator.outputs[0]])
        for tensor in file.activations(operator):
            known = wanted.get(tensor, needed)
            wanted[tensor] = range(min(known.start, needed.start), max(known.stop, needed.stop))
    return wanted


def _with_rows(file: ModelFile, tensor: int, count: int) -> int:
    batch, _, *others = file.shape(tensor)
    return file.like(tensor, (batch, count, *others))


def _rows_of(file: ModelFile, held: Held, tensor: int, part: range) -> int:
    index, has = held[tensor]
    if part == has:
        return index
    band, starts = _with_rows(file, tensor, len(part)), (0, part.start - has.start, 0, 0)
    return file.operator(SLICE, [index, file.ints(starts), file.ints(file.shape(band))], band)


def _band(file: ModelFile, operators: list[Any], wanted: dict[int, range], held: Held) -> int:
    """Adds the operators that give the last one's `wanted` rows."""
    for operator in operators:
        [output] = operator.outputs
        needed, made = _window(file, operator, wanted[output])
        inputs = [
            t if file.is_constant(t) else _rows_of(file, held, t, needed) for t in operator.inputs
        ]
        held[output] = _with_rows(file, output, len(made)), made
        if file.kind(operator) == "PAD":
            pads = file.values(inputs[1]).copy()
            pads[1] = needed.start + pads[1, 0] - made.start, made.stop - pads[1, 0] - needed.stop
            file.operator(PAD, [inputs[0], file.ints(pads)], held[output][0])
        else:
            file.repeat(operator, inputs, held[output][0])
    return _rows_of(file, held, output, wanted[output])


def _window(file: ModelFile, operator: Any, rows: range) -> tuple[range, range]:
    """The input's rows for those of the output, and all that the operator then makes of them."""
    kind, options = file.kind(operator), operator.builtinOptions
    height = file.shape(file.activations(operator)[0])[1]
    if kind == "PAD":
        top = int(file.values(operator.inputs[1])[1, 0])
        start = min(max(rows.start - top, 0), height - 1)
        stop = max(min(rows.stop - top, height), start + 1)
        return range(start, stop), range(min(rows.start, start + top), max(rows.stop, stop + top))
    if kind not in _WINDOWED:
        return rows, rows
    stride, taps = options.strideH, getattr(options, "filterHeight", 0)
    reach = taps or (file.shape(operator.inputs[1])[1] - 1) * options.dilationHFactor + 1
    if options.padding == schema.Padding.VALID:
        return range(rows.start * stride, (rows.stop - 1) * stride + reach), rows
    # A band that starts on a stride, and ends as the map does, is padded as the whole map is. The
    # rows that this padding spoils lie outside those that are wanted.
    top = max((math.ceil(height / stride) - 1) * stride + reach - height, 0) // 2
    start = max(rows.start * stride - top, 0) // stride * stride
    unused = not taps and reach > 1 and not file.values(operator.inputs[1])[:, -1].any()
    stop = (rows.stop - 1) * stride - top + reach - unused  # the last row of a widened kernel
    stop = max(stop, (rows.stop - 1) * stride + 1)
    stop = min(stop + (height - stop) % stride, height)
    return range(start, stop), range(start // stride, math.ceil(stop / stride))
