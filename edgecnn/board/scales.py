"""TensorRT's calibration cache, which gives a float graph's int8 scales to a DLA."""

from __future__ import annotations

import struct
from typing import Mapping

SCALES = "calibration.cache"


def as_cache(scales: Mapping[str, float], version: str) -> bytes:
    """TensorRT 10 refuses a heading from TensorRT 8, so each build writes its own version there."""
    major, minor, patch = map(int, [*version.split("."), "0", "0"][:3])
    heading = f"TRT-{major}{minor:0{1 + (major > 9)}}{patch:02}-EntropyCalibration2\n"
    lines = (f"{name}: {struct.pack('>f', scale).hex()}\n" for name, scale in scales.items())
    return "".join([heading, *lines]).encode()


def from_cache(cache: bytes) -> dict[str, float]:
    pairs = (line.rsplit(": ", 1) for line in cache.decode().splitlines()[1:])
    return {name: struct.unpack(">f", bytes.fromhex(code))[0] for name, code in pairs}
