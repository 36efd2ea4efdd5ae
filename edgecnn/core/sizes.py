"""Sizes of memory as people write them for a microcontroller, where a K is 1,024 bytes."""

from __future__ import annotations

import re

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def parse_size(text: str) -> int | None:
    """In bytes, from the like of 256K, 1 MiB, 1.5MB, 65536 or 0x10000. None for anything else."""
    text = "".join(text.split()).lower()
    if re.fullmatch(r"0x[0-9a-f]{1,8}", text):
        return int(text, 16) or None
    found = re.fullmatch(r"([0-9]{1,10}(?:\.[0-9]{1,6})?)(?:([kmg])i?)?(?:b|bytes?)?", text)
    return int(float(found[1]) * _UNITS[found[2] or ""]) or None if found else None


def kibibytes(size: int) -> str:
    return f"{size / 1024:,.1f} KiB"
