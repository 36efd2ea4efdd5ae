"""Private: the command line, and the only place that prints or exits.

Each command has a file of its name, and imports its frameworks only when it runs.
"""

import gc
import importlib
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import click

from edgecnn.cli.command import WANTS_JSON

_COMMANDS = (
    "export fit build run eval bench depthwise train report inspect models devices doctor sdk"
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[WANTS_JSON] = "--json" in args
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            if ctx.meta.get(WANTS_JSON):
                click.echo(json.dumps({"error": error.format_message()}, indent=1))
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="edgecnn")
def edgecnn() -> None:
    """Take a CNN to an edge board, and prove that it is still right and how fast it is.

    \b
    Start with:
      edgecnn export resnet18 --target arm --calib PHOTOS
      edgecnn run resnet18-arm photo.jpg
    """


for _name in _COMMANDS.split():
    edgecnn.add_command(importlib.import_module(f"{__name__}.{_name}").main, _name)


def main() -> None:
    # As an exception, a kill unwinds like Ctrl-C, and half-written files are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    gc.set_threshold(50_000)  # or collections take a fifth of torch's import and of its tracing
    _open_standard_streams()
    try:
        edgecnn(prog_name="edgecnn")
    except OSError as error:  # click could not print its help, or an error
        with suppress(OSError):
            os.write(2, f"Error: Cannot print: {error.strerror}.\n".encode())
        os._exit(1)  # or Python would try again, and complain
    finally:
        gc.freeze()  # or Python's exit would spend a second on freeing torch's modules


def _open_standard_streams() -> None:
    """One that was closed becomes the null device, or else the next file would take its number."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", errors="replace"))
