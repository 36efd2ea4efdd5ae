"""What all commands share: --json, --verbose, and how they fail."""

import contextlib
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click
from click.shell_completion import CompletionItem

from edgecnn.cli.terminal import harmless, take_terminal
from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.devices import load_devices

WANTS_JSON = "edgecnn.json"  # in click's `meta`, until a command has started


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


class Reported(EdgeCNNError):
    """The entries of the command's JSON hold it already."""


class _WrongUsage(click.ClickException):
    exit_code = 2


def command(function: Callable[..., None]) -> click.Command:
    """Like `click.command`. The function gets a Terminal ahead of its own parameters."""

    @functools.wraps(function)
    def callback(as_json: bool, verbose: bool, **parameters: Any) -> None:
        click.get_current_context().meta.pop(WANTS_JSON, None)
        try:
            with take_terminal(as_json, verbose) as terminal:
                try:
                    function(terminal, **parameters)
                except BaseException as error:
                    with suppress(OSError):
                        terminal.finish(None if isinstance(error, Reported) else _explain(error))
                    raise
                terminal.finish()
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (EdgeCNNError, OSError, MemoryError) as error:
            if verbose and error.__cause__:
                cause = f"{type(error.__cause__).__name__}: {error.__cause__}"
                click.echo(harmless(cause), err=True)
            kind = _WrongUsage if isinstance(error, UsageError) else click.ClickException
            raise kind(harmless(_explain(error))) from error

    result = click.command()(callback)
    for parameter in result.params:
        if parameter.type is click.STRING:
            parameter.type = Completed()
    result.params += [
        click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document."),
        click.Option(["--verbose"], is_flag=True, help="Show what the libraries print."),
    ]
    return result


def _explain(error: BaseException) -> str:
    if not isinstance(error, Exception):
        return "It was stopped before it finished."
    if isinstance(error, MemoryError):
        return "Out of memory. Close other programs, or use a smaller model or input."
    if isinstance(error, OSError):
        where = f" '{error.filename}'" if error.filename else " a file"
        return (
            f"Cannot use{where}: {error.strerror or error}. "
            "Check the path, its permissions and the free space, then try again."
        )
    return str(error) or type(error).__name__


delegate_option = click.option(
    "--delegate", metavar="LIBRARY", help="An external delegate for TFLite. [default: the target's]"
)
devices_option = click.option(
    "--devices", metavar="FILE", help="Your own boards. [default: ./devices.yaml, if there is one]"
)
runtime_option = click.option(
    "--runtime", metavar="c", help="Compile to C, for a microcontroller. [default: the target's]"
)
