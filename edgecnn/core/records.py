"""Parsed JSON or YAML to frozen dataclasses, with types checked. A board has no library for it."""

from __future__ import annotations

import dataclasses
import re
from enum import Enum
from typing import Any, Iterable, TypeVar, cast, get_args, get_origin, get_type_hints

from .errors import EdgeCNNError, unknown

T = TypeVar("T")

_TRUTH = {"true": True, "false": False, "yes": True, "no": False}


class Typed(str):
    """What a person typed on some `line`. It stands for a value of whatever type is wanted."""

    line: int


class Invalid(ValueError):
    """`near` is the value at fault, or its key."""

    def __init__(self, near: object, message: str) -> None:
        super().__init__(message)
        self.near = near


def from_json(kind: type[T], value: object, key: str = "the document") -> T:
    """Raises Invalid. A key that a record lacks is ignored, unless it was `Typed`."""
    return cast(T, _convert(kind, value, key))


def chosen(word: str, kind: str, choices: Iterable[str]) -> str:
    """The choice that `word` is, whatever its letter case."""
    by_lower = {choice.lower(): choice for choice in choices}
    if word.lower() not in by_lower:
        raise Invalid(word, str(unknown(kind, word, by_lower.values())))
    return by_lower[word.lower()]


def _convert(kind: Any, value: Any, key: str) -> Any:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if type(None) in arguments:
        return None if value is None else _convert(arguments[0], value, key)
    if origin is tuple and isinstance(value, (list, tuple, Typed)):
        items = [value] if isinstance(value, Typed) else value
        return tuple(_convert(arguments[0], item, key) for item in items)
    if origin is dict and isinstance(value, dict):
        return {name: _convert(arguments[1], item, name) for name, item in value.items()}
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, key)
    if issubclass(origin, Enum) and isinstance(value, str):
        return kind(chosen(value, kind.__name__.lower(), map(str, kind)))
    if isinstance(value, Typed) and kind in (str, bool, int):
        if kind is int and not re.fullmatch(r"0*[1-9][0-9]{0,5}", value):
            raise Invalid(value, f"expected a whole number from 1 up, not '{value}'.")
        return _TRUTH[chosen(value, "value", _TRUTH)] if kind is bool else kind(value)
    if kind is object:
        return value
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise Invalid(key, f"'{key}' has the wrong type")


def _record(kind: Any, value: dict[str, Any], key: str) -> Any:
    hints = get_type_hints(kind)
    for name in value:
        if isinstance(name, Typed):
            chosen(name, "key", hints)
    for field in dataclasses.fields(kind):
        if (
            field.default is field.default_factory is dataclasses.MISSING
            and field.name not in value
        ):
            raise Invalid(key, f"'{key}' lacks '{field.name}'")
    return kind(**{k: _convert(hints[k], v, k) for k, v in value.items() if k in hints})


def check_format(document: object, newest: int, what: str) -> None:
    """Before `from_json`, which would call a newer format damaged."""
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > newest:
        raise EdgeCNNError(
            f"{what} format {version}, and this edgecnn reads up to {newest}. Upgrade edgecnn."
        )
