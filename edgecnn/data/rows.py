"""One row of a list of images. A name and a label may both hold separators, so a row is cut where
that leaves a file which exists."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PureWindowsPath

from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.files import existing
from edgecnn.core.images import is_image
from edgecnn.data.folders import spellings

_SUFFIX = re.compile(r"""\.\w{2,5}(?=["']?(?:[\s,;|]|$))""")
_START = re.compile(r"""(?:^|[,;|\t] *| +)["']?""")
_MARK = r"[\t,;|]"
_MOST_CUTS, _LONGEST_ROW = 32, 4096


@dataclass(frozen=True)
class Row:
    """`cells` are its other columns, of which so many are `leading` the file's.

    It is `spaced` if only spaces mark them, and `moved` if only the end of the path was found.
    """

    where: str
    line: str
    written: str
    file: Path
    moved: bool
    cells: tuple[str, ...]
    leading: int
    spaced: bool


def names_an_image(line: str) -> bool:
    return any(is_image(f"a{suffix}") for suffix in _SUFFIX.findall(line))


class RowReader:
    def __init__(self, listing: Path) -> None:
        self._here = here = listing.parent
        self._folders = [here, *filter(Path.is_dir, (here / listing.stem, here / "images"))]

    def row(self, where: str, line: str) -> Row | None:
        """None if it names no file that is there."""
        for before, written, after in _cuts(line):
            for file, moved in self._places(written):
                if os.path.isfile(file):
                    gaps = before.rstrip(" ")[-1:] + after.lstrip(" ")[:1]
                    leading = _cells(before, gaps)
                    cells = (*leading, *_cells(after, gaps))
                    quoted = (before or after).strip()[:1] in ('"', "'")
                    spaced = len(cells) == 1 and not quoted and not re.search(_MARK, gaps)
                    return Row(where, line, written, file, moved, cells, len(leading), spaced)
        return None

    def missing(self, where: str, line: str) -> EdgeCNNError:
        """For a line that is no row."""
        names = [written for _, written, _ in _cuts(line) if is_image(written)]
        if name := next((name for name in names if not re.search(_MARK, name)), None):
            try:
                existing(self._here / name.replace("\\", "/"), "image")
            except (EdgeCNNError, OSError) as error:
                return EdgeCNNError(f"{where}: {error}")
        return EdgeCNNError(f"{where}: expected `file label`, not '{line[:200]}'.")

    def _places(self, written: str) -> Iterator[tuple[Path, bool]]:
        """The path may be another machine's, and then the longest end of it that is here."""
        path = PureWindowsPath(written)
        yield from ((file, False) for file in self._spellings(path.as_posix()))
        own = self._here.absolute().name
        for start, last in enumerate(
            path.parts[:-1][-_MOST_CUTS:], max(len(path.parts) - _MOST_CUTS, 1)
        ):
            if path.anchor or (last == own and not re.search(r"[\s,;|#]", path.parts[0])):
                yield from ((x, True) for x in self._spellings("/".join(path.parts[start:])))

    def _spellings(self, name: str) -> Iterator[Path]:
        return (folder / form for folder in self._folders for form in spellings(name))


def _cuts(line: str) -> Iterator[tuple[str, str, str]]:
    """Each way to take a file's name from it, with what is before and after."""
    for suffix in islice(_SUFFIX.finditer(line), _MOST_CUTS * (len(line) <= _LONGEST_ROW)):
        end = suffix.end()
        for start in islice(_START.finditer(line, 0, end), _MOST_CUTS):
            quoted = start[0].endswith(("'", '"'))
            if quoted:  # unless the name itself starts with one
                yield line[: start.end() - 1], line[start.end() - 1 : end], line[end:]
            name = line[start.end() : end].replace('""', '"')
            yield line[: start.end() - quoted], name, line[end + quoted :]


def _cells(text: str, gaps: str) -> list[str]:
    """`gaps` lie next to the file's name, and show which separator the row uses."""
    marks = "".join(set(re.findall(_MARK, gaps)))
    separator = rf"\s*[{marks}]\s*" if marks else r"\s*\t\s*|\s{2,}"
    cell = rf""""(?:[^"]|"")*"(?=\s|{separator}|$)|'[^']*'(?={separator}|$)|(?:(?!{separator}).)+"""
    found = re.findall(
        f"(?:{separator})|({cell})", text.strip() if marks else text.rstrip(",; ").strip()
    )
    return [label for each in found if (label := _unquoted(each.strip()))]


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1].replace(text[0] * 2, text[0]).strip()
    return text
