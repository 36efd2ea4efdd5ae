"""Where a command's work runs: here, or with --host on a board."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from edgecnn.benchmark.boards import find_hosts
from edgecnn.benchmark.remote import remote_engine
from edgecnn.cli.command import devices_option
from edgecnn.runtime import Model, load
from edgecnn.runtime.board.bundle import open_bundle
from edgecnn.runtime.board.engines.base import EngineInfo
from edgecnn.runtime.board.errors import UsageError
from edgecnn.runtime.board.manifest import Manifest

F = TypeVar("F", bound=Callable[..., Any])
_HOST = "An SSH destination, or an entry of devices.yaml that has a host."

threads_option = click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="[default: the target's, or every core]",
)


@dataclass(frozen=True)
class Opened:
    model: Model
    manifest: Manifest
    info: EngineInfo


def hosts_options(function: F, text: str = f"{_HOST} May be repeated.") -> F:
    """The command takes these as `hosts` and `devices`."""
    option = click.option("--host", "hosts", multiple=True, metavar="H", help=text)
    return option(devices_option(function))


def model_options(function: F) -> F:
    """The command takes these as `**where`, and hands them to `open_model`."""
    return threads_option(hosts_options(function, _HOST))


@contextmanager
def open_model(
    bundle: str, threads: int | None, hosts: tuple[str, ...], devices: str | None
) -> Iterator[Opened]:
    if len(hosts) > 1:
        raise UsageError("This command runs on one board. Give --host once.")
    with ExitStack() as stack:
        if hosts:
            (host,) = find_hosts(hosts, devices)
            model = Model(stack.enter_context(remote_engine(open_bundle(bundle), host, threads)))
        else:
            model = load(bundle, threads)
        yield Opened(model, model._engine.bundle.manifest, model._engine.info)
