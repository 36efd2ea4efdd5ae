"""Forms that CMSIS-NN's kernels compute exactly, for the operators that they get wrong.

Firmware runs those kernels, and verification only the reference ones. Each form gives the same
integers in both.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgecnn.backends.tflite.file import Kernel, ModelFile
from edgecnn.backends.tflite.layers import CONV_2D, same_pads
from edgecnn.backends.tflite.lowering import RESHAPE, TRANSPOSE
from edgecnn.backends.tflite.movement import PAD, SLICE
from edgecnn.core.errors import EdgeCNNError

TRANSPOSED_AXES = 4  # with more, the kernel writes nothing and reports no error
_MOST = 65535  # several kernels hold sizes and offsets in 16 bits
_HELIUM_LANES = 8
_ADD, _CAST = Kernel("ADD", 1, 2, "AddOptions"), Kernel("CAST", 1, 1)
_NOT_EQUAL = Kernel("NOT_EQUAL", 1, 1)


def exact(file: ModelFile) -> ModelFile:
    """A form may hold operators that need another, so this goes on until none does."""
    result, changed = file.with_operators([]), False
    for operator in file.graph.operators:
        form = _FORMS.get(file.kind(operator))
        if not form or (made := form(result, operator)) is None:
            result.graph.operators.append(operator)
            continue
        [output], changed = operator.outputs, True
        _reshaped(result, made, *file.shape(output))
        result.graph.operators[-1].outputs = [output]
    return exact(result) if changed else result


def _reshaped(file: ModelFile, x: int, *shape: int) -> int:
    if file.shape(x) == shape:
        return x
    return file.operator(RESHAPE, [x, file.ints(shape)], file.like(x, shape))


def _convolution(file: ModelFile, operator: Any) -> int | None:
    """Helium's kernel for one row misplaces strided windows. The same bytes are also one column."""
    (x, weight, bias), [y], options = operator.inputs, operator.outputs, operator.builtinOptions
    batch, rows, columns, channels = file.shape(x)
    outputs, height, width, depth = file.shape(weight)
    if (side := max(*file.shape(x)[1:], outputs)) > _MOST:
        raise EdgeCNNError(
            f"A convolution has an axis of {side:,} values, and a Cortex-M's kernels count only to "
            f"{_MOST:,}. Use a smaller input."
        )
    if rows > 1 or height > 1 or columns == 1 or options.strideW == 1:
        return None
    upright = file.rearranged(weight, file.values(weight).reshape(outputs, width, 1, depth))
    return file.repeat(
        operator,
        [_reshaped(file, x, batch, columns, 1, channels), upright, bias],
        file.like(y, (batch, file.shape(y)[2], 1, outputs)),
        strideH=options.strideW,
        strideW=1,
        dilationHFactor=options.dilationWFactor,
        dilationWFactor=1,
    )


def _transposed_convolution(file: ModelFile, operator: Any) -> int:
    """Its kernel misplaces padding, ignores a fused activation, and with some strides overruns its
    scratch. A sub-pixel convolution makes each block of stride × stride pixels as channels."""
    (_, weight, x, bias), [y], options = operator.inputs, operator.outputs, operator.builtinOptions
    (batch, *size, channels), (outputs, *kernel, _) = file.shape(x), file.shape(weight)
    strides, wanted = np.array([options.strideH, options.strideW]), file.shape(y)[1:3]
    cropped = np.zeros(2, int)
    if options.padding == schema.Padding.SAME:
        cropped = np.maximum(same_pads(wanted, kernel, strides.tolist())[:2], 0)
    (down, across), taps = strides.tolist(), -(-np.array(kernel) // strides)
    first, stop = cropped // strides, -(-(cropped + wanted) // strides)  # of the blocks that show
    rows, columns = (stop - first).tolist()

    spare = [(0, n) for n in taps * strides - kernel]
    phases = np.pad(file.values(weight), [(0, 0), *spare, (0, 0)])
    phases = phases.reshape(outputs, taps[0], down, taps[1], across, channels)[:, ::-1, :, ::-1]
    phases = phases.transpose(2, 4, 0, 1, 3, 5).reshape(-1, *taps, channels)
    pads = np.array([(0, 0), *zip(taps - 1 - first, stop - size, strict=True), (0, 0)])
    if pads.any():
        padded = file.like(x, (pads.sum(1) + file.shape(x)).tolist())
        x = file.operator(PAD, [x, file.ints(pads)], padded)
    count = down * across
    blocks = file.operator(
        CONV_2D,
        [
            x,
            file.rearranged(weight, phases, count),
            file.rearranged(bias, np.tile(file.values(bias), count), count),
        ],
        file.like(y, (batch, rows, columns, count * outputs)),
        padding=schema.Padding.VALID,
        strideH=1,
        strideW=1,
        fusedActivationFunction=options.fusedActivationFunction,
    )
    if down > 1:
        blocks = _reshaped(file, blocks, batch * rows, columns, down, across * outputs)
        blocks = _permuted(file, blocks, (0, 2, 1, 3))
    whole = _reshaped(file, blocks, batch, rows * down, columns * across, outputs)
    if file.shape(whole) == file.shape(y):
        return whole
    bounds = file.ints([0, *(cropped % strides), 0]), file.ints(file.shape(y))
    return file.operator(SLICE, [whole, *bounds], file.like(y, file.shape(y)))


def _permuted(file: ModelFile, x: int, order: Sequence[int]) -> int:
    result = file.like(x, [file.shape(x)[axis] for axis in order])
    return file.operator(TRANSPOSE, [x, file.ints(order)], result)


def _transpose(file: ModelFile, operator: Any) -> int | None:
    """The kernel takes no indices or booleans. Its fast path for matrices overflows on large ones,
    and three axes never take that."""
    x, order = operator.inputs[0], file.values(operator.inputs[1]).tolist()
    if file.dtype(x) in ("bool", "int32"):
        return _as(file, _permuted(file, _as(file, x, "float32"), order), file.dtype(x))
    *others, rows, columns = file.shape(x)
    if order not in ([1, 0], [0, 1, 3, 2]) or max(rows, _HELIUM_LANES * columns) <= _MOST:
        return None
    return _permuted(file, _reshaped(file, x, math.prod(others), rows, columns), (0, 2, 1))


def _as(file: ModelFile, x: int, dtype: str) -> int:
    if file.dtype(x) == dtype:
        return x
    return file.operator(_CAST, [x], file.unscaled(x, dtype))


def _cast(file: ModelFile, operator: Any) -> int | None:
    """Only the newest kernel makes booleans."""
    [x], [y] = operator.inputs, operator.outputs
    if file.dtype(y) != "bool":
        return None
    inputs = [_as(file, x, "float32"), file.constant(np.array(0, np.float32))]
    return file.operator(_NOT_EQUAL, inputs, y)


def _relu6(file: ModelFile, operator: Any) -> int | None:
    """In int8, the kernel ignores its output's scale. A sum with zero applies it."""
    [x], [y] = operator.inputs, operator.outputs
    if not file.is_int8(x):
        return None
    flat = _reshaped(file, x, math.prod(file.shape(x)))
    inputs = [flat, file.rearranged(x, np.array(0, np.int8))]
    relu6 = schema.ActivationFunctionType.RELU6
    return file.operator(
        _ADD, inputs, file.like(y, file.shape(flat)), fusedActivationFunction=relu6
    )


def _pad(file: ModelFile, operator: Any) -> int | None:
    """The kernel sees only the last four axes."""
    x, pairs, *fill = operator.inputs
    shape = list(file.shape(x))
    if len(shape) <= 4:
        return None
    for axis, pair in enumerate(file.values(pairs).tolist()):
        if any(pair):
            before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
            x = _reshaped(file, x, before, shape[axis], after)
            shape[axis] += sum(pair)
            inputs = [x, file.ints([(0, 0), pair, (0, 0)]), *fill]
            x = file.repeat(operator, inputs, file.like(x, (before, shape[axis], after)))
    return int(x)


def _dense(file: ModelFile, operator: Any) -> int | None:
    """The kernel aborts on one axis or on five, and on three or four with a single output."""
    (x, *constants), [y] = operator.inputs, operator.outputs
    *others, outputs = file.shape(y)
    if len(others) == 1 or (len(others) in (2, 3) and outputs > 1):
        return None
    rows = _reshaped(file, x, math.prod(others), file.shape(x)[-1])
    return file.repeat(operator, [rows, *constants], file.like(y, (math.prod(others), outputs)))


def _matmul(file: ModelFile, operator: Any) -> int | None:
    """The kernel takes four axes. Two that the operands broadcast alike can be one."""
    tensors = [*operator.inputs, *operator.outputs]
    shapes = [file.shape(tensor) for tensor in tensors]
    if len(shapes[-1]) <= 4:
        return None
    for axis in (0, 1):
        if all(each[axis : axis + 2] in ((1, 1), shapes[-1][axis : axis + 2]) for each in shapes):
            *merged, result = ((*s[:axis], s[axis] * s[axis + 1], *s[axis + 2 :]) for s in shapes)
            inputs = [_reshaped(file, x, *s) for x, s in zip(operator.inputs, merged, strict=True)]
            return file.repeat(operator, inputs, file.like(tensors[-1], result))
    raise EdgeCNNError(
        f"A Cortex-M's kernels cannot broadcast a matrix product of {list(shapes[0])} and "
        f"{list(shapes[1])}. Reshape both to four axes in the model."
    )


# Each adds operators, of which the last gives the same values in any shape, or else adds none.
_FORMS: dict[str, Callable[[ModelFile, Any], int | None]] = {
    "BATCH_MATMUL": _matmul,
    "CAST": _cast,
    "CONV_2D": _convolution,
    "FULLY_CONNECTED": _dense,
    "PAD": _pad,
    "PADV2": _pad,
    "RELU6": _relu6,
    "TRANSPOSE": _transpose,
    "TRANSPOSE_CONV": _transposed_convolution,
}
