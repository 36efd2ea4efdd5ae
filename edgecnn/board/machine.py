"""What a machine and its sensors say, as result files hold it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional, Tuple


@dataclass(frozen=True)
class Machine:
    """`host` is what the user called it, or None for the machine that edgecnn itself ran on."""

    host: Optional[str]
    name: str
    cpu: str
    arch: str
    cores: int
    board: Optional[str]
    system: str
    python: str
    l4t: Optional[str] = None
    vnni: bool = False
    emulated: bool = False

    @property
    def is_arm(self) -> bool:
        return self.arch.startswith(("arm", "aarch"))

    @property
    def hardware(self) -> str:
        return (self.board or self.cpu) + (", emulated" if self.emulated else "")

    @property
    def label(self) -> str:
        return f"{self.host or self.name} ({self.hardware})"


@dataclass(frozen=True)
class Reading:
    """The sensors, `seconds` into the timing. None is unknown."""

    seconds: float
    temperature_c: Optional[float]
    cpu_mhz: Optional[float]
    gpu_mhz: Optional[float]
    throttled: Optional[bool]


@dataclass(frozen=True)
class Conditions:
    governor: Optional[str]
    power_mode: Optional[str]
    readings: Tuple[Reading, ...]
