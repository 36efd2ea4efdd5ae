"""Keeping a machine's timing apart from its exports, whichever search they belong to."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from edgecnn.board.agent.serve import open_lock


@contextmanager
def machine_lock(exclusive: bool) -> Iterator[None]:
    """A job over SSH takes the same lock, so this also holds if the machine is a board."""
    descriptor = open_lock()
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)
