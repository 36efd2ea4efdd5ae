"""How hard calibration tries. Imports no framework, so that a wrong name is reported at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """The most images that each step uses, whatever the number given. Zero leaves the step out.

    `block` is the most inputs of a layer that make up for each other's rounding. The images that
    correct the weights are held in memory together, within `memory` bytes.
    """

    generated: int = 32
    equalise: int = 0
    ranges: int = 0
    weights: int = 0
    diagnose: int = 1
    block: int = 0
    memory: int = 0
    steps: int = 0


EFFORTS = {
    "fast": Effort(generated=12),
    "default": Effort(equalise=12, ranges=64, weights=96, diagnose=6, block=1152, memory=400 << 20),
    "best": Effort(equalise=64, ranges=360, weights=360, diagnose=24, block=4608, memory=4 << 30),
}
