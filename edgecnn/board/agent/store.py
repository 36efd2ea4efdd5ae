"""Folders that the workstation sends, kept under the hash of their content."""

import contextlib
import errno
import fcntl
import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Dict, Iterator, Optional

_SPARE_BYTES = 1 << 20
_SCRATCH = ".scratch-"


class Store:
    """A folder appears whole or not at all. What is not to be kept goes when the agent does."""

    def __init__(self) -> None:
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self.root = Path(cache) / "edgecnn" / "received"
        self._scratch: Optional[Path] = None

    def scratch(self) -> Path:
        """It is locked for as long as this process lives."""
        if self._scratch is None:
            self.root.mkdir(parents=True, exist_ok=True)
            with _locked(self.root):
                self._scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=str(self.root)))
                fcntl.flock(os.open(str(self._scratch), os.O_RDONLY), fcntl.LOCK_EX)
        return self._scratch

    def sweep(self) -> None:
        """Remove what jobs left behind when they were killed, or the board lost its power."""
        with contextlib.suppress(OSError), _locked(self.root):
            for folder in self.root.glob(_SCRATCH + "*"):
                with contextlib.suppress(OSError), _locked(folder, fcntl.LOCK_NB):
                    shutil.rmtree(str(folder))

    def offer(self, digest: str, hashes: Dict[str, str], size: int, keep: bool) -> Dict[str, Any]:
        """The folder's path if it is here and whole. Otherwise `write` and `finish` follow."""
        if _holds(self.root / digest, hashes):
            folder = self.root / digest
            if not keep:
                shutil.rmtree(str(self.scratch() / digest), ignore_errors=True)
                folder.rename(self.scratch() / digest)
            return {"path": str(folder if keep else self.scratch() / digest)}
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


@contextlib.contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(str(folder), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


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
