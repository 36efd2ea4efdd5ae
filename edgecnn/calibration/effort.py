"""How hard calibration tries. Imports no framework, so that a wrong name is reported at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """The most images that each step uses, whatever the number given. Zero leaves the step out.

    `block` is the most inputs of a layer that make up for each other's rounding. The images that
    correct the weights are held in memory together, within `memory` bytes.

    An effort with a `start` goes on from that one's result, on augmented images. It then
    learns for up to `steps`, as far as they cost no more than `work` multiply-adds.
    """

    generated: int = 32
    equalise: int = 0
    ranges: int = 0
    weights: int = 0
    diagnose: int = 1
    block: int = 0
    memory: int = 0
    start: "Effort | None" = None
    steps: int = 0
    work: float = 0


_DEFAULT = Effort(equalise=12, ranges=64, weights=96, diagnose=6, block=1152, memory=400 << 20)
EFFORTS = {
    "fast": Effort(generated=12),
    "default": _DEFAULT,
    "best": Effort(
        equalise=48,
        ranges=320,
        weights=320,
        diagnose=24,
        block=4608,
        memory=2 << 30,
        start=_DEFAULT,
        steps=2000,
        work=3.5e12,
    ),
}
