from dataclasses import asdict

from edgecnn.cli.command import command, devices_option
from edgecnn.cli.terminal import Terminal, table
from edgecnn.devices import load_devices


@command
@devices_option
def main(terminal: Terminal, devices: str | None) -> None:
    """List the targets to export for."""
    entries = load_devices(devices).values()
    rows = (
        (
            entry.name,
            f"{entry.runtime} {entry.version or ''}".strip(),
            ", ".join(entry.precisions),
            entry.description + (f" (at {entry.host})" if entry.host else ""),
        )
        for entry in entries
    )
    terminal.result(
        list(map(asdict, entries)),
        table(("target", "runtime", "precisions (default first)", "what it is"), rows),
    )
