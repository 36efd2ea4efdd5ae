"""What Rockchip's toolkit says as it compiles."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from edgecnn.board.manifest import Fallback, Operator, count_operators

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TABLE = "Network Layer Information Table"
_ROW = re.compile(r"^D RKNN: \[[^]]*\] \d+ +(\w+) +(\w+) +(NPU|CPU|GPU) .* (\S+) *$", re.M)
_ON_THE_CPU = "Unkown op target: 0"  # no error, but what it says of a layer that it leaves there
_ENDS = ("InputOperator", "OutputOperator")


class Row(NamedTuple):
    """An operator of the compiled program."""

    kind: str
    precision: str
    processor: str
    name: str


class Log:
    def __init__(self, content: bytes) -> None:
        self._text = _COLOUR.sub("", content.decode(errors="replace")).replace("\r", "\n")

    @property
    def version(self) -> str:
        found = re.search(r"rknn-toolkit2 version: (\S+)", self._text)
        return found[1] if found else ""

    @property
    def error(self) -> str | None:
        """The first. The compiler may log one, and still return a file as if all were well."""
        found = re.findall(r"^E (?!rknn-toolkit2 version)(.+)", self._text, re.M)
        if any(row.processor != "NPU" for row in self.rows):
            found = [line for line in found if _ON_THE_CPU not in line]
        if any("Traceback" in line for line in found) and self.last_exception:
            return self.last_exception
        return found[0].strip() if found else None

    @property
    def broken_rule(self) -> str | None:
        """One of its own rewrites, which has failed and which it can do without."""
        found = re.search(r"add disable_rules=\['(\w+)'\]", self._text)
        return found[1] if found else None

    @property
    def last_exception(self) -> str | None:
        return next(reversed(re.findall(r"^\w+(?:Error|Exception): .+", self._text, re.M)), None)

    @property
    def rows(self) -> list[Row]:
        table = self._text.rpartition(_TABLE)[2].partition("Information Table")[0]
        return [Row(*row) for row in _ROW.findall(table) if row[0] not in _ENDS]

    @property
    def has_table(self) -> bool:
        return _TABLE in self._text

    def operators(self) -> tuple[Operator, ...]:
        found = ((row.kind, row.precision.lower().replace("float", "fp")) for row in self.rows)
        return count_operators(found)

    def fallbacks(self, layers: Mapping[str, str]) -> tuple[Fallback, ...]:
        """`layers` has the user's name for each of the graph's nodes, whose own names the toolkit
        adds to."""

        def layer(row: Row) -> str:
            name = row.name.partition(":")[2]
            starts = (node for node in layers if name.startswith(node))
            return layers.get(max(starts, key=len, default=""), "") or name or "unnamed"

        return tuple(Fallback(layer(row), row.kind) for row in self.rows if row.processor != "NPU")
