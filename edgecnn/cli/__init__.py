"""Private: the command line, and the only place that prints or exits.

Each command has a file of its name, and imports its frameworks only when it runs.
"""

import gc
import importlib
import signal
import sys

import click

_COMMANDS = (
    "export fit build run eval bench depthwise train report inspect models devices doctor sdk"
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet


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
    edgecnn(prog_name="edgecnn")
