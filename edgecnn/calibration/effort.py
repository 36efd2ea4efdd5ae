"""How hard calibration tries. Imports no framework, so that a wrong name is reported at once."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Effort:
    """The most images that each step uses, whatever the number given. Zero leaves the step out.

    `block` is the most inputs of a layer that make up for each other's rounding. The images that
    correct the weights are held in memory together, within `memory` bytes.

    An effort with a `start` goes on from that one's result. A large model that has
    `ample_db` before its ranges are narrowed has little to gain, and gets half the effort.
    """

    generated: int = 32
    equalise: int = 0
    ranges: int = 0
    weights: int = 0
    diagnose: int = 1
    block: int = 0
    memory: int = 0
    start: "Effort | None" = None
    ample_db: float = math.inf

    def halved(self) -> "Effort":
        steps = ("ranges", "weights", "block", "memory")
        return replace(self, **{name: getattr(self, name) // 2 for name in steps})


_DEFAULT = Effort(
    equalise=12, ranges=64, weights=96, diagnose=4, block=1152, memory=400 << 20, ample_db=20
)
EFFORTS = {
    "fast": Effort(generated=12),
    "default": _DEFAULT,
    "best": Effort(
        equalise=24,
        ranges=128,
        weights=192,
        diagnose=16,
        block=2304,
        memory=1 << 30,
        start=_DEFAULT,
    ),
}
