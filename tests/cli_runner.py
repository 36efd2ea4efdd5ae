"""Running the command line as a user would, with its two streams and its exit status."""

import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

from edgecnn.cli import edgecnn


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def invoke(capfd, *arguments):
    """In this process, which saves importing torch again. `capfd` is pytest's fixture."""
    capfd.readouterr()
    with pytest.raises(SystemExit) as stop:
        edgecnn(list(map(str, arguments)), prog_name="edgecnn")
    return Result(stop.value.code, *capfd.readouterr())


def spawn(*arguments, **options):
    """In a process of its own."""
    command = [sys.executable, "-m", "edgecnn", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return Result(done.returncode, done.stdout, done.stderr)
