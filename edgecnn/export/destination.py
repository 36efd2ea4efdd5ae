"""Putting a bundle in place in one step, and never over anything else."""

import ctypes
import fcntl
import glob
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from edgecnn.board.bundle import MANIFEST, read_manifest
from edgecnn.board.manifest import Manifest
from edgecnn.core.errors import EdgeCNNError, option

_DERIVED = ("model.engine", ".DS_Store")  # what trtexec and Finder leave; stale after an export
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_replaceable(folder: Path) -> None:
    """Only an empty folder may be replaced, or a bundle that holds nothing of the user's."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    try:
        own = {MANIFEST, *_DERIVED, *read_manifest(folder).files}
    except EdgeCNNError as error:
        raise EdgeCNNError(
            f"'{folder}' exists and is not a bundle, so it will not be replaced. Choose another "
            f"folder with {option('output')}."
        ) from error
    if others := sorted({entry.name for entry in folder.iterdir()} - own):
        raise EdgeCNNError(
            f"'{folder}' holds '{others[0]}', which is not part of the bundle and would be lost. "
            f"Move it out, or choose another folder with {option('output')}."
        )


def write_manifest(manifest: Manifest, folder: Path) -> None:
    document = json.dumps(asdict(manifest), indent=1, ensure_ascii=False, allow_nan=False)
    (folder / MANIFEST).write_text(document + "\n", "utf-8")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A hidden folder to fill. It takes the place of `folder` if the block succeeds."""
    folder = folder.resolve()
    stage = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.partial")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with _locked(folder.parent):
            _remove_abandoned(folder)
            stage.mkdir()
            stack.enter_context(_locked(stage))
            stack.callback(shutil.rmtree, stage, ignore_errors=True)
        yield stage
        for file in stage.iterdir():
            with file.open("r+b") as opened:
                os.fsync(opened.fileno())
        with _locked(folder.parent):
            try:
                stage.rename(folder)
            except OSError:  # it exists, and is not empty
                check_replaceable(folder)
                _swap(stage, folder)


def _remove_abandoned(folder: Path) -> None:
    """What killed exports left. One that is still at work holds a lock on its folder."""
    for stage in folder.parent.glob(f".{glob.escape(folder.name)}.????????.partial"):
        with suppress(FileNotFoundError), _locked(stage, fcntl.LOCK_NB) as abandoned:
            if abandoned:
                shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[bool]:
    """Says whether it got the lock. NFS locks no folders."""
    descriptor, held = os.open(folder, os.O_RDONLY), False
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
            held = True
        yield held
    finally:
        os.close(descriptor)


def _swap(first: Path, second: Path) -> None:
    """In one step where Linux and the file system can."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    if exchange and not exchange(
        _AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE
    ):
        return
    aside = second.rename(first.with_suffix(".previous"))
    try:
        first.rename(second)
    except BaseException:
        aside.rename(second)
        raise
    aside.rename(first)
