"""What convolutions and pools share: a sliding window, and padding."""

import math
from dataclasses import replace
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from edgecnn.graph.build import Builder
from edgecnn.graph.reading import Call
from edgecnn.graph.unsupported import Unsupported

_PER_AXIS = ("kernel_shape", "strides", "dilations")


class Window:
    """A sliding window's settings, with a 1-D one read as a 2-D one of height 1."""

    def __init__(self, b: Builder, n: Call, kernel: list[int]) -> None:
        if n.rank not in (3, 4):
            raise Unsupported(f"with {n.rank - 2}-D kernels")
        self._b, self._n = b, n
        self.x = b.reshape(n.x, (*n.shape()[:2], *self.lift(n.shape()[2:], 1)))
        self.size = b.shape(self.x)[2:]
        self.kernel = self.lift(kernel, 1)
        self.strides = self.lift(n.attrs.get("strides", []), 1)
        self.dilations = self.lift(n.attrs.get("dilations", []), 1)
        self.reach = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    @staticmethod
    def lift(values: Any, neutral: int) -> list[int]:
        return [neutral] * (2 - len(values)) + list(values)

    def pads(self, same_totals: list[int] | None = None) -> list[int]:
        """Top, left, bottom, right."""
        mode = self._n.attrs.get("auto_pad", "NOTSET")
        if not mode.startswith("SAME"):
            pads = self._n.attrs.get("pads", []) if mode != "VALID" else []
            return self.lift(pads[: len(pads) // 2], 0) + self.lift(pads[len(pads) // 2 :], 0)
        totals = same_totals or [
            max(0, (math.ceil(size / stride) - 1) * stride + reach - size)
            for size, stride, reach in zip(self.size, self.strides, self.reach, strict=True)
        ]
        return halves(totals, mode == "SAME_UPPER")

    def result(self, y: str) -> str:
        shape = self._b.shape(y)
        return self._b.reshape(y, (*shape[:2], shape[3])) if self._n.rank == 3 else y


def halves(totals: list[int], odd_at_end: bool) -> list[int]:
    """Each axis's padding, shared between its start and its end."""
    small, large = [t // 2 for t in totals], [t - t // 2 for t in totals]
    return small + large if odd_at_end else large + small


def along_plane(n: Call, *inputs: str) -> Call:
    """A 3-D window's part along rows and columns, for other `inputs`."""
    attrs = {key: n.attrs[key][1:] for key in _PER_AXIS if key in n.attrs}
    pads = n.attrs.get("pads", [0] * 6)
    return replace(n, inputs=list(inputs), attrs=n.attrs | attrs | {"pads": pads[1:3] + pads[4:]})


def along_depth(n: Call, x: str) -> Call:
    """A 3-D window's part along depth, for `x` with each plane in a row."""
    attrs = {key: [n.attrs[key][0], 1] for key in _PER_AXIS if key in n.attrs}
    pads = n.attrs.get("pads", [0] * 6)
    return replace(n, inputs=[x], attrs=n.attrs | attrs | {"pads": [pads[0], 0, pads[3], 0]})


def padded(x: Tensor, pads: list[int], value: float = 0.0, mode: str = "constant") -> Tensor:
    """ONNX lists every start and then every end. torch lists pairs, from the last axis back."""
    count = len(pads) // 2
    pairs = [pads[axis + side] for axis in reversed(range(count)) for side in (0, count)]
    if not any(pairs):
        return x
    if mode == "constant":
        return F.pad(x, pairs, value=value)
    return F.pad(x, pairs[:4], "replicate" if mode == "edge" else mode)
