"""Folders that the workstation sends, kept under the hash of their content."""

import errno
import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Dict, Optional

_SPARE_BYTES = 1 << 20


class Store:
    """A folder appears whole or not at all. What is not to be kept goes when the agent does."""

    def __init__(self) -> None:
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self.root = Path(cache) / "edgecnn" / "received"
        self._scratch: Optional[Path] = None

    def scratch(self) -> Path:
        if self._scratch is None:
            self.root.mkdir(parents=True, exist_ok=True)
            self._scratch = Path(tempfile.mkdtemp(prefix=".scratch-", dir=str(self.root)))
        return self._scratch

    def offer(self, digest: str, hashes: Dict[str, str], size: int) -> Dict[str, Any]:
        """The folder's path if it is here and whole. Otherwise `write` and `finish` follow."""
        if _holds(self.root / digest, hashes):
            return {"path": str(self.root / digest)}
        self.discard()
        if shutil.disk_usage(str(self.scratch())).free < size + _SPARE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return {"path": None}

    def write(self, name: str, content: bytes) -> None:
        file = self.scratch() / "partial" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab") as stream:
            stream.write(content)

    def finish(self, digest: str, hashes: Dict[str, str], keep: bool) -> Dict[str, Any]:
        partial = self.scratch() / "partial"
        if not _holds(partial, hashes):
            raise OSError(errno.EIO, "the files changed on the way")
        folder = (self.root if keep else self.scratch()) / digest
        shutil.rmtree(str(folder), ignore_errors=True)
        partial.rename(folder)
        return {"path": str(folder)}

    def discard(self) -> None:
        """Drop a folder that has only partly arrived."""
        if self._scratch is not None:
            shutil.rmtree(str(self._scratch / "partial"), ignore_errors=True)

    def close(self) -> None:
        if self._scratch is not None:
            shutil.rmtree(str(self._scratch), ignore_errors=True)


def _holds(folder: Path, hashes: Dict[str, str]) -> bool:
    return all(
        (folder / name).is_file() and _sha256(folder / name) == hashes[name] for name in hashes
    )


def _sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while True:
            block = stream.read(1 << 20)
            if not block:
                return digest.hexdigest()
            digest.update(block)
