import click

from edgecnn.benchmark import storage
from edgecnn.cli.command import command
from edgecnn.cli.terminal import Terminal
from edgecnn.core.errors import importing
from edgecnn.core.files import write_atomically
from edgecnn.core.progress import stage


@command
@click.argument("results", metavar="RESULT.json...", nargs=-1, required=True)
@click.option(
    "-o", "--output", default="report.html", metavar="FILE", help="[default: report.html]"
)
def main(terminal: Terminal, results: tuple[str, ...], output: str) -> None:
    """Make one self-contained HTML page from what `bench` and `depthwise` saved."""
    file = storage.check_output(output, (".html", ".htm"))
    loaded = list(map(storage.load, dict.fromkeys(results)))
    with importing("report"):
        from edgecnn.benchmark.report import render
    with stage("Drawing the charts"):
        write_atomically(file, render(loaded).encode(errors="replace"))
    terminal.result({"report": str(file)}, f"The report is {file}")
