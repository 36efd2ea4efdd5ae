"""What a machine and its sensors say, as result files hold it."""

from __future__ import annotations

import re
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
    soc: Optional[str] = None  # such as tegra234, rk3588 or imx93
    bits: int = 64  # of its Python, which on a Pi may have fewer than the kernel

    @property
    def is_arm(self) -> bool:
        return self.arch.startswith(("arm", "aarch"))

    @property
    def pi(self) -> Optional[str]:
        """The generation of a Raspberry Pi: a 400 and a Compute Module 4 are both a 4."""
        found = re.search(r"Raspberry Pi (?:Compute Module )?(\d)", self.board or "")
        return found[1] if found else None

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
    idle_watts: Optional[float] = None
    power_sensor: Optional[str] = None
