"""Naming an option in a message, without knowing how the user gives options."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Callable


def _as_keyword(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"`{name}={value}`"


spelling: ContextVar[Callable[[str, object], str]] = ContextVar("spelling", default=_as_keyword)


def option(name: str, value: object = None) -> str:
    """`name` is the keyword in Python. The command line plugs in its own spelling."""
    return spelling.get()(name, value)
