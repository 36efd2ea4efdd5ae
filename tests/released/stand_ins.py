"""Stand-ins for a board and a GPU, at the edge of the product: `ssh`, `tensorrt` and the driver."""

import ctypes
import os
import shlex
import sys
from unittest.mock import MagicMock

_SSH = """#!/bin/sh
case "$*" in *pi@camera.invalid*) ;; *) exit 255 ;; esac
for command; do :; done
exec sh -c "$command"
"""


def board(monkeypatch, folder):
    """The `camera` of stored/devices.yaml is this machine. Every other host is switched off."""
    folder.mkdir()
    python = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'
    for name, text in (("ssh", _SSH), ("python3", python)):
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def gpu(monkeypatch):
    """Every call succeeds, and nothing is computed."""
    tensorrt, load = MagicMock(__version__="10.3.0"), ctypes.CDLL
    tensorrt.Builder().build_serialized_network.return_value = b"engine"
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt)
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, **kw: _Driver() if "libcuda" in name else load(name, **kw)
    )


class _Driver:
    def __getattr__(self, function):
        return lambda *arguments: 0
