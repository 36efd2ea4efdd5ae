from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby

import click
from rich.console import RenderableType

from edgecnn.benchmark import wording
from edgecnn.benchmark.bench import BenchOptions, run_bench
from edgecnn.benchmark.files import as_bundles
from edgecnn.benchmark.frames import Camera
from edgecnn.benchmark.results import Bench, Timing
from edgecnn.cli import values
from edgecnn.cli.command import command, delegate_option
from edgecnn.cli.hosts import hosts_options
from edgecnn.cli.measuring import (
    Positive,
    check_outputs,
    hand_over,
    instructions_option,
    machine_lines,
    output_option,
)
from edgecnn.cli.terminal import Terminal, table
from edgecnn.core.arrays import Shape
from edgecnn.core.errors import EdgeCNNError
from edgecnn.remote.board import find_hosts


@command
@click.argument("bundles", metavar="BUNDLE|FILE...", nargs=-1, required=True)
@hosts_options
@delegate_option
@click.option(
    "--threads",
    metavar="N[,N...]",
    callback=values.counts,
    help="Several counts make a sweep. [default: the target's, or every core]",
)
@click.option(
    "--duration",
    type=Positive(),
    default=BenchOptions.seconds,
    metavar="S",
    help=f"Seconds of timing for each. [default: {BenchOptions.seconds:g}]",
)
@click.option("--budget", type=Positive(), metavar="MS", help="Exit with 1 if a p90 is above it.")
@instructions_option
@click.option(
    "--frames", metavar="FORMAT:WxH", help="Time from frame to answers, as for nv12:1920x1080."
)
@click.option("--layers", is_flag=True, help="Also time each layer.")
@click.option(
    "--input-shape",
    multiple=True,
    metavar="[NAME=]SHAPE",
    callback=values.shapes,
    help="For a model file that leaves its sizes open.",
)
@output_option
def main(
    terminal: Terminal,
    bundles: tuple[str, ...],
    hosts: tuple[str, ...],
    devices: str | None,
    delegate: str | None,
    threads: list[int | None],
    duration: float,
    budget: float | None,
    max_instructions: int | None,
    frames: str | None,
    layers: bool,
    input_shape: Shape | dict[str, Shape] | None,
    outputs: tuple[str, ...],
) -> None:
    """Measure latency and energy, here or on boards.

    Several bundles are timed in interleaved rounds, and compared with the first. A FILE is a
    .tflite, an OpenVINO .xml or an .onnx that another tool wrote. A microcontroller's compiled
    bundle is not timed: its instructions are counted on an emulated core.
    """
    files, machines = check_outputs(outputs), find_hosts(hosts, devices)
    options = BenchOptions(
        threads, duration, layers, None if frames is None else Camera.parse(frames)
    )
    shapes = input_shape if isinstance(input_shape, dict) else {"": input_shape or ()}
    with as_bundles(bundles, shapes) as given:
        opened = [bundle.with_delegate(delegate) for bundle in given]
        compiled = [bundle.engine.compiled for bundle in opened]
        if budget is not None and all(compiled):
            raise click.UsageError("A compiled model is not timed. Give --max-instructions.")
        if max_instructions and not any(compiled):
            raise click.UsageError("--max-instructions is for a compiled model. Give --budget.")
        result = replace(run_bench(opened, machines, options), budget_ms=budget)
    hand_over(
        terminal, result, result.results, files, chain(_shown(result.results), _counted(result))
    )
    problems = list(map(str, result.failures))
    problems += [
        f"{wording.subject_name(timing)} on {timing.machine.label} is over the budget of "
        f"{budget:g} ms: its p90 is {wording.number(timing.p90_ms)} ms."
        for timing in result.results
        if budget is not None and timing.p90_ms > budget
    ]
    problems += [
        f"{count.bundle} is over the limit of {max_instructions:,} instructions: it takes "
        f"{count.instructions:,}."
        for count in result.counts
        if max_instructions and count.instructions > max_instructions
    ]
    if problems:
        raise EdgeCNNError("\n".join(problems))


def _shown(results: Sequence[Timing]) -> Iterator[RenderableType]:
    for (machine, includes), group in groupby(results, lambda x: (x.machine, x.includes)):
        timings = list(group)
        yield from (machine_lines(machine, timings[0].conditions), "")
        yield table(wording.LATENCY_COLUMNS, map(wording.latency_row, timings), right=6)
        if rows := wording.frame_rows(timings):
            yield from ("", table(wording.FRAME_COLUMNS, rows, right=4))
        yield ""
        yield table(wording.START_COLUMNS, map(wording.start_row, timings), right=4)
        if any(timing.energy for timing in timings):
            yield from (
                "",
                table(wording.ENERGY_COLUMNS, map(wording.energy_row, timings), right=4),
            )
        yield f"\nIn brackets are 95% intervals. The times include {includes}."
        yield from filter(None, map(wording.comparison, timings))
        for timing in timings:
            if timing.layers:
                yield f"\n{wording.subject_name(timing)}, layer by layer:"
                yield table(wording.LAYER_COLUMNS, wording.layer_rows(timing.layers), right=5)
        if timings[-1] is not results[-1]:
            yield ""


def _counted(result: Bench) -> Iterator[RenderableType]:
    if not result.counts:
        return
    if result.results:
        yield ""
    yield table(wording.COUNT_COLUMNS, map(wording.count_row, result.counts), right=5)
    yield f"\nBuilt by {result.counts[0].compiler} with -O2. {wording.NOT_TIME}"
    yield from wording.count_comparisons(result.counts)
    for count in result.counts:
        if count.layers:
            yield f"\n{count.bundle}, layer by layer:"
            yield table(
                wording.LAYER_COUNT_COLUMNS, wording.layer_count_rows(count.layers), right=4
            )
