from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib import metadata

from rich.console import RenderableType

from edgecnn.benchmark import wording
from edgecnn.benchmark.doctor import Checkup, examine
from edgecnn.cli.command import command
from edgecnn.cli.hosts import hosts_options
from edgecnn.cli.terminal import Terminal, facts
from edgecnn.core.errors import EdgeCNNError, missing_extra
from edgecnn.devices import load_devices
from edgecnn.remote.board import find_hosts
from edgecnn.remote.fleet import connect

_FOR_EXPORT = ("torch", "onnx", "onnxscript")


@command
@hosts_options
def main(terminal: Terminal, hosts: tuple[str, ...], devices: str | None) -> None:
    """Show a machine's runtimes, the targets that fit it, and how to install what it lacks."""
    entries = load_devices(devices)
    with connect(find_hosts(hosts, devices)) as fleet:
        checkups = fleet.each(lambda board: examine(board, entries))
    tools = {
        name: next((found.version for found in metadata.distributions(name=name)), None)
        for name in _FOR_EXPORT
    }
    if checkups:
        document = {
            "machines": list(map(asdict, checkups)),
            "export": tools,
            "failures": list(map(asdict, fleet.failures)),
        }
        terminal.result(document, *_shown(checkups, None if hosts else _exporting(tools)))
    if fleet.failures:
        raise EdgeCNNError("\n".join(map(str, fleet.failures)))


def _exporting(tools: dict[str, str | None]) -> str:
    for name, version in tools.items():
        if version is None:
            return str(missing_extra(name, "export"))
    return ", ".join(f"{name} {version}" for name, version in tools.items())


def _shown(checkups: Sequence[Checkup], exporting: str | None) -> Iterator[RenderableType]:
    for checkup in checkups:
        if checkup is not checkups[0]:
            yield ""
        rows: list[tuple[str, object]] = list(wording.machine_facts(checkup.machine).items())
        rows.append(("targets", ", ".join(checkup.targets)))
        for found in checkup.runtimes:
            devices = f" ({', '.join(found.devices)})" if found.devices else ""
            present = found.version and f"{found.package} {found.version}{devices}"
            rows.append((found.runtime, ". ".join(filter(None, (present, found.advice)))))
        yield facts([*rows, ("export", exporting)])
