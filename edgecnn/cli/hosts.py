"""Where a command's work runs: here, or with --host on a board."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from edgecnn.board.engine import Engine
from edgecnn.cli.command import delegate_option, devices_option
from edgecnn.core.errors import UsageError
from edgecnn.remote.board import find_hosts
from edgecnn.remote.engine import naming
from edgecnn.remote.opening import remote_engine
from edgecnn.runtime.model import with_warnings
from edgecnn.runtime.opening import checked_bundle, checked_engine
from edgecnn.verification.board import check_reference

F = TypeVar("F", bound=Callable[..., Any])
_HOST = "An SSH destination, or an entry of devices.yaml that has a host."

threads_option = click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="[default: the target's, or every core]",
)


def hosts_options(function: F, text: str = f"{_HOST} May be repeated.") -> F:
    """The command takes these as `hosts` and `devices`."""
    option = click.option("--host", "hosts", multiple=True, metavar="H", help=text)
    return option(devices_option(function))


def model_options(function: F) -> F:
    """The command takes these as `**where`, and hands them to `open_model`."""
    return threads_option(delegate_option(hosts_options(function, _HOST)))


@contextmanager
def open_model(
    bundle: str,
    threads: int | None,
    delegate: str | None,
    hosts: tuple[str, ...],
    devices: str | None,
) -> Iterator[Engine]:
    if len(hosts) > 1:
        raise UsageError("This command runs on one board. Give --host once.")
    if not hosts:
        yield with_warnings(checked_engine(bundle, threads, delegate))
        return
    (host,) = find_hosts(hosts, devices)
    with remote_engine(checked_bundle(bundle).with_delegate(delegate), host, threads) as engine:
        with naming(host):
            check_reference(engine)
        yield with_warnings(engine)
