"""Samples that are ready for a model, in numpy's files."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.core.files import existing

_ARRAY_SUFFIXES = (".npy", ".npz")


def holds_arrays(path: str | Path) -> bool:
    return Path(path).suffix.lower() in _ARRAY_SUFFIXES and not Path(path).is_dir()


def read_arrays(path: str | Path) -> dict[str, Array]:
    """By their names. That of a .npy file is empty, and its values stay on disk until read."""
    try:
        content = np.load(existing(path, "array file"), "r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {"": content}
        with content:
            return dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise EdgeCNNError(
            f"'{path}' is cut off, or holds something other than arrays of numbers. Save it again "
            "with numpy.save, or with numpy.savez and one keyword for each input."
        ) from error
