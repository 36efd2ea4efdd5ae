"""Why a separable block takes its time: for its arithmetic, for its memory traffic, or neither."""

import math
from collections.abc import Sequence

from edgecnn.benchmark.depthwise.blocks import Block
from edgecnn.benchmark.results import Peaks

# Each is a block and its kind. The first does little but multiply, the second little but move its
# maps, and the third next to nothing.
PROBES = (
    (Block("arithmetic", 128, 128, 28, 28), "dense"),
    (Block("memory", 64, 64, 112, 112, kernel=(1, 3), pads=(0, 1, 0, 1)), "depthwise"),
    (Block("overhead", 16, 16, 2, 2), "separable"),
)
_EXPLAINS = 0.5  # of the time


def work(block: Block, kind: str) -> tuple[int, int]:
    """Its multiplications, and the values that it must read and write."""
    taps, inputs, outputs = math.prod(block.kernel), block.channels_in, block.channels_out
    before, after = block.height * block.width, math.prod(block.output_size)
    if kind == "dense":
        return after * taps * inputs * outputs, before * inputs + (after + taps * inputs) * outputs
    macs, values = after * taps * inputs, (before + after + taps) * inputs
    if kind == "depthwise":
        return macs, values
    return macs + after * inputs * outputs, values + after * (inputs + outputs) + inputs * outputs


def peaks_from(times_ms: Sequence[float], value_bytes: int) -> Peaks | None:
    """From the time of each of PROBES. None where noise hid one."""
    arithmetic, memory, overhead = times_ms
    if min(arithmetic, memory) <= 0:
        return None
    macs, values = work(*PROBES[0])[0], work(*PROBES[1])[1]
    return Peaks(macs / arithmetic / 1e6, values * value_bytes / memory / 1e6, max(overhead, 0))


def floors_ms(block: Block, peaks: Peaks, value_bytes: int) -> tuple[float, float]:
    """The time that its arithmetic would take at the peak, and that its traffic would."""
    macs, values = work(block, "separable")
    return macs / peaks.gmacs_per_s / 1e6, values * value_bytes / peaks.gb_per_s / 1e6


def bound(ms: float, arithmetic_ms: float, memory_ms: float, peaks: Peaks) -> str:
    """The largest of the three, unless together they leave most of the time unexplained."""
    parts = {"arithmetic": arithmetic_ms, "memory": memory_ms, "overhead": peaks.overhead_ms}
    explained = sum(parts.values()) >= _EXPLAINS * ms
    return max(parts, key=parts.__getitem__) if explained else "overhead"
