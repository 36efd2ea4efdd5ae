"""Saving the RAM of a padded map, at the cost of a larger and slower kernel."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgecnn.backends.tflite.file import ModelFile
from edgecnn.backends.tflite.layers import same_pads


def widened(file: ModelFile, profile: Sequence[int], room: int) -> ModelFile:
    """In the convolutions that need more than `room`. `profile` has each operator's need."""
    operators = file.graph.operators
    reads = Counter([*file.graph.outputs, *(t for op in operators for t in op.inputs)])
    pads = {op.outputs[0]: n for n, op in enumerate(operators) if file.kind(op) == "PAD"}
    result, spared = file.with_operators([]), []
    for step, operator in enumerate(operators):
        x = operator.inputs[0]
        padded = file.kind(operator) in ("CONV_2D", "DEPTHWISE_CONV_2D") and x in pads
        tight = padded and reads[x] == 1 and max(profile[pads[x]], profile[step]) > room
        if tight and _widen(result, operators[pads[x]], operator):
            spared.append(operators[pads[x]])
        else:
            result.graph.operators.append(operator)
    return result.with_operators([op for op in result.graph.operators if op not in spared])


def _widen(file: ModelFile, pad: Any, convolution: Any) -> bool:
    """A last row and column of zeros can make SAME pad as torch does at a stride of 2. End pads
    that no window reaches do not matter, so the start and the size decide."""
    (x, pairs), (_, weight, bias), [y] = pad.inputs, convolution.inputs, convolution.outputs
    options, values, pads = convolution.builtinOptions, file.values(weight), file.values(pairs)
    size, strides = file.shape(x)[1:3], (options.strideH, options.strideW)
    same_size = tuple(math.ceil(n / stride) for n, stride in zip(size, strides, strict=True))
    if options.padding != schema.Padding.VALID or pads[[0, 3]].any():
        return False
    for more in itertools.product((0, 1), repeat=2):
        wider = np.pad(values, ((0, 0), (0, more[0]), (0, more[1]), (0, 0)))
        dilations = options.dilationHFactor, options.dilationWFactor
        reach = [(k - 1) * d + 1 for k, d in zip(wider.shape[1:3], dilations, strict=True)]
        same = same_pads(size, reach, strides)[:2] == pads[1:3, 0].tolist()
        if same and file.shape(y)[1:3] == same_size and wider.size - values.size < file.nbytes(x):
            inputs = [x, file.rearranged(weight, wider), bias]
            file.repeat(convolution, inputs, y, padding=schema.Padding.SAME)
            return True
    return False
