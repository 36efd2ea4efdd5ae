"""Reading the text files that users write."""

from pathlib import Path

from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.files import existing


def read_text(path: str | Path, kind: str) -> str:
    """UTF-8, with or without a byte order mark, with any line ending."""
    try:
        return existing(path, kind).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise EdgeCNNError(f"The {kind} '{path}' is not UTF-8 text. Save it as UTF-8.") from error
