"""The memory that an arena must hold beside its tensors: the kernels', and the C library's."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from edgecnn.backends.micro.plan import ALIGNMENT, aligned
from edgecnn.backends.tflite.file import ModelFile
from edgecnn.board.manifest import Manifest, Scratch
from edgecnn.devices import Device
from edgecnn.runtime import _native
from edgecnn.runtime.heads import head_of
from edgecnn.runtime.structs import input_struct
from edgecnn.runtime.views import Objects

_USUAL_FRAME = (320, 240)
_CHANNELS_IN_A_BLOCK = 124  # of Helium's depthwise kernel


def of_kernel(file: ModelFile, operator: Any, device: Device) -> int:
    """The most that an operator asks for while it runs, by CMSIS-NN's `*_get_buffer_size`.

    A core with Helium can also run the kernels for the DSP extension, so it gets room for either.
    """
    kind, inputs, output = file.kind(operator), operator.inputs, operator.outputs[0]
    if kind in ("MEAN", "SUM", "REDUCE_MAX", "MIRROR_PAD"):  # which have only reference kernels
        sums = 4 * math.prod(file.shape(output)) if kind in ("MEAN", "SUM") else 0
        return aligned(sums) + 2 * aligned(4 * len(file.shape(inputs[0])))
    if not file.is_int8(output):
        return 0
    if kind == "BATCH_MATMUL":
        return 4 * file.shape(output)[-1] if device.helium else 0
    if kind == "FULLY_CONNECTED":  # with armclang, where it runs as a 1×1 convolution
        return 4 * file.shape(inputs[0])[-1] if len(file.shape(output)) > 2 else 0
    if kind == "CONV_2D":
        return 4 * aligned(math.prod(file.shape(inputs[1])[1:3]) * file.shape(inputs[0])[3])
    return _of_depthwise(file, operator, device) if kind == "DEPTHWISE_CONV_2D" else 0


def _of_depthwise(file: ModelFile, operator: Any, device: Device) -> int:
    (batch, *_, channels), options = file.shape(operator.inputs[0]), operator.builtinOptions
    _, rows, columns, outputs = file.shape(operator.inputs[1])
    if outputs != channels or max(batch, options.dilationHFactor, options.dilationWFactor) > 1:
        return 0
    dsp = 0 if rows == columns == 3 else 2 * channels
    return rows * columns * max(dsp, 4 * _CHANNELS_IN_A_BLOCK if device.helium else 0)


def kept_by_kernels(file: ModelFile, device: Device) -> int:
    """With Helium, a dense layer keeps a sum for each of its outputs."""
    dense = (op for op in file.graph.operators if file.kind(op) == "FULLY_CONNECTED")
    sums = sum(
        aligned(4 * file.shape(op.outputs[0])[-1]) for op in dense if file.is_int8(op.inputs[0])
    )
    return sums if device.helium else 0


@dataclass(frozen=True)
class Library:
    """The bytes that the C library needs to preprocess a frame, and to decode the outputs. It
    borrows them from tensors that are not alive then."""

    frame: tuple[int, ...] = _USUAL_FRAME
    before: int = 0
    after: int = 0

    @staticmethod
    def of(manifest: Manifest, device: Device) -> "Library":
        if manifest.preprocessing is None:
            return Library()
        width, height = device.frame or _USUAL_FRAME
        picture = input_struct(manifest.preprocessing, manifest.input)
        head, outputs, after = head_of(manifest.head), manifest.sample_outputs, 0
        if isinstance(layout := head.c_layout(outputs), Objects):
            after = _native.objects_scratch(layout)
        elif head.detects and (output := head.c_output(outputs[0])):
            after = _native.detect_scratch(output)
        return Library((width, height), _native.preprocess_scratch(picture, width, height), after)

    def placed(
        self, file: ModelFile, offsets: Sequence[int], span: int
    ) -> tuple[Scratch | None, int]:
        """Among tensors at those offsets. Also gives their span, grown if they leave no room."""
        if not self.before:
            return None, span

        def largest_gap(tensors: Iterable[int], least: int) -> tuple[int, int]:
            gaps, end = [], 0
            for start, size in sorted((offsets[t], file.nbytes(t)) for t in tensors):
                gaps.append((end, (start - end) // ALIGNMENT * ALIGNMENT))
                end = max(end, aligned(start + size))
            best = max([*gaps, (end, span - end)], key=lambda gap: gap[1])
            return best if best[1] >= least else (end, aligned(least))

        before = largest_gap(file.graph.inputs, self.before)
        after = largest_gap(file.graph.outputs, self.after)
        width, height = self.frame
        return Scratch(width, height, *before, *after), max(span, sum(before), sum(after))
