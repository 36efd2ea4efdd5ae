import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib import metadata
from typing import TYPE_CHECKING, Any

import click
from rich.console import RenderableType

from edgecnn.benchmark import wording
from edgecnn.benchmark.doctor import Checkup, examine
from edgecnn.benchmark.storage import check_output
from edgecnn.board.engine import engines
from edgecnn.cli.command import command
from edgecnn.cli.hosts import hosts_options
from edgecnn.cli.terminal import Terminal, facts, table
from edgecnn.core.errors import EdgeCNNError, UsageError, importing, missing_extra
from edgecnn.core.files import write_atomically
from edgecnn.devices import load_devices
from edgecnn.remote.board import find_hosts
from edgecnn.remote.fleet import connect

if TYPE_CHECKING:
    from edgecnn.benchmark.self_test import Check

_REPORT = "edgecnn-self-test.json"
_COLUMNS = ("target", "precision", "model", "result", "dB", "p50 ms")
_FOR_EXPORT = ("torch", "onnx", "onnxscript")


@command
@hosts_options
@click.option("--self-test", is_flag=True, help="Run tiny models there, at each precision.")
@click.option("-o", "--output", metavar="FILE", help=f"For --self-test. [default: {_REPORT}]")
def main(
    terminal: Terminal,
    hosts: tuple[str, ...],
    devices: str | None,
    self_test: bool,
    output: str | None,
) -> None:
    """Show a machine's runtimes, the targets that fit it, and how to install what it lacks."""
    if output and not self_test:
        raise UsageError("-o saves a self-test. Add --self-test.")
    file = check_output(output or _REPORT, (".json",)) if self_test else None
    entries, machines = load_devices(devices), find_hosts(hosts, devices)
    with connect(machines) as fleet:
        checkups = fleet.each(lambda board: examine(board, entries))
    tools = {
        name: next((found.version for found in metadata.distributions(name=name)), None)
        for name in _FOR_EXPORT
    }
    problems = list(map(str, fleet.failures))
    document: dict[str, Any] = {
        "machines": list(map(asdict, checkups)),
        "export": tools,
        "failures": list(map(asdict, fleet.failures)),
    }
    shown = list(_shown(checkups, None if hosts else _exporting(tools)))
    if file and checkups:
        with importing("export"):
            from edgecnn.benchmark import self_test as testing
        for board, checkup, entry in zip(fleet.boards, checkups, document["machines"], strict=True):
            checks = testing.self_test(board.host, checkup, entries)
            entry["self_test"], name = list(map(asdict, checks)), checkup.machine.label
            shown += ["", f"Self-test of {name}", table(_COLUMNS, map(_row, checks), right=2)]
            problems += [
                f"{c.target} {c.precision}, {c.model}: {c.error}" for c in checks if c.error
            ]
            problems += [] if checks else [f"{name} has no runtime to test. Install one, as shown."]
        document["edgecnn"] = metadata.version("edgecnn")
        write_atomically(file, (json.dumps(document, indent=1) + "\n").encode())
        shown += ["", f"Saved in {file}, which you can attach to a bug report."]
    if checkups:
        terminal.result(document, *shown)
    if problems:
        raise EdgeCNNError("\n".join(problems))


def _row(check: "Check") -> tuple[str, ...]:
    figures = map(wording.number, (check.snr_db, check.p50_ms))
    return (
        check.target,
        check.precision,
        check.model,
        "FAILED" if check.error else "passed",
        *figures,
    )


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
        rows.append(("export", exporting))
        if exporting:
            rows += [(f"export for {name}", x.exporter()) for name, x in engines().items()]
        yield facts(rows)
