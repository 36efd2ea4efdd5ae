"""What the shell offers for an argument."""

import contextlib

import click
from click.shell_completion import CompletionItem

from edgecnn.core.errors import EdgeCNNError
from edgecnn.devices import load_devices


class Completed(click.types.StringParamType):
    """Text that completes to a target, to a choice in its metavar, or else to a path.

    click offers nothing for plain text, and turns off the shell's own completion of paths.
    """

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        words = []
        if "--target" in param.opts:
            with contextlib.suppress(EdgeCNNError):  # the command itself will explain
                words = list(load_devices(ctx.params.get("devices")))
        elif param.metavar and param.metavar.islower():
            words = param.metavar.split("|")
        else:
            return [CompletionItem(incomplete, type="file")]
        return [CompletionItem(word) for word in words if word.startswith(incomplete)]
