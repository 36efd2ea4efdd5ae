import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby

import click
from rich.console import RenderableType

from edgecnn.benchmark import wording
from edgecnn.benchmark.bench import Options, run_bench
from edgecnn.benchmark.boards import find_hosts
from edgecnn.benchmark.results import Timing, describe
from edgecnn.cli.command import Terminal, command, devices_option
from edgecnn.cli.terminal import facts, table
from edgecnn.runtime.board.bundle import open_bundle
from edgecnn.runtime.board.errors import EdgeCNNError

log = logging.getLogger(__name__)


def _counts(context: click.Context, option: click.Option, text: str | None) -> list[int | None]:
    if text is None:
        return [None]
    count = click.IntRange(1, 1024)
    return list(dict.fromkeys(count(word.strip(), option, context) for word in text.split(",")))


@command
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True)
@click.option("--host", "hosts", multiple=True, metavar="H", help="Time on this board, over SSH.")
@click.option("--threads", metavar="N[,N...]", callback=_counts, help="[default: the target's]")
@click.option("--duration", type=float, default=3, metavar="S", help="Seconds each. [default: 3]")
@devices_option
def main(
    terminal: Terminal,
    bundles: tuple[str, ...],
    hosts: tuple[str, ...],
    threads: list[int | None],
    duration: float,
    devices: str | None,
) -> None:
    """Measure latency, here or on boards. Several bundles are compared in interleaved rounds."""
    opened = list(map(open_bundle, bundles))
    result = run_bench(opened, find_hosts(hosts, devices), Options(threads, duration))
    if result.results:
        for timing in result.results:
            for warning in timing.warnings:
                log.warning("%s: %s", timing.bundle, warning)
        terminal.result(asdict(result), *_shown(result.results))
    if result.failures:
        raise EdgeCNNError(describe(result.failures))


def _shown(results: Sequence[Timing]) -> Iterator[RenderableType]:
    for machine, group in groupby(results, lambda timing: timing.machine):
        timings = list(group)
        yield facts(wording.machine_facts(machine, timings[0].conditions).items())
        yield table(wording.TIMING_COLUMNS, map(wording.timing_row, timings), right=8)
        yield from filter(None, map(wording.comparison, timings))
