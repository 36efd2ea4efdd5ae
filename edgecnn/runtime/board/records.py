"""Parsed JSON to frozen dataclasses, with types checked. A board has no library for this."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")


def from_json(kind: type[T], value: object) -> T:
    """Raises ValueError naming the key at fault. Keys that `kind` lacks are ignored."""
    return cast(T, _convert(kind, value, "the document"))


def _convert(kind: Any, value: Any, where: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Union:  # always Optional
        return None if value is None else _convert(arguments[0], value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_convert(arguments[0], item, where) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _convert(arguments[1], item, f"'{key}'") for key, item in value.items()}
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, where)
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise ValueError(f"{where} has the wrong type")


def _record(kind: Any, value: dict[str, Any], where: str) -> Any:
    for field in dataclasses.fields(kind):
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name not in value:
            raise ValueError(f"{where} lacks '{field.name}'")
    hints = get_type_hints(kind)
    return kind(**{k: _convert(hints[k], v, f"'{k}'") for k, v in value.items() if k in hints})
