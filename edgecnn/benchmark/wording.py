"""Figures as people read them, the same in the terminal and in the report."""

from rich.filesize import decimal

from edgecnn.benchmark.cautions import sensed
from edgecnn.benchmark.results import Conditions, Interval, LayerTime, Machine, Runtime, Timing

TIMING_COLUMNS = (
    *("bundle", "runtime", "threads", "p50 ms", "p90 ms", "p99 ms"),
    *("calls", "load ms", "first ms", "memory"),
)
LAYER_COLUMNS = ("layer", "kind", "ms", "of time", "MMACs", "of MACs", "GMAC/s")


def number(value: float | None) -> str:
    """Three significant digits, and never an exponent."""
    if value is None:
        return "?"
    places = next((n for n in range(4) if abs(value) >= 99.95 / 10**n), 4)
    return f"{value:.{places}f}"


def estimate(value: float | None, interval: Interval, unit: str = "") -> str:
    return f"{number(value)}{unit} ({'–'.join(map(number, interval))})"


def runtime_name(runtime: Runtime) -> str:
    device = "" if runtime.device == "CPU" else f" on {runtime.device}"
    return f"{runtime.name} {runtime.version}, {runtime.precision}{device}"


def machine_facts(machine: Machine, conditions: Conditions | None = None) -> dict[str, str]:
    return {
        "machine": machine.label,
        "CPU": f"{machine.cpu}, {machine.arch}, {machine.cores} cores",
        "system": f"{machine.system}, Python {machine.python}",
        **(sensed(conditions) if conditions else {}),
    }


def timing_row(timing: Timing) -> tuple[str, ...]:
    memory = timing.peak_memory_bytes
    return (
        timing.bundle,
        runtime_name(timing.runtime),
        str(timing.runtime.threads or "-"),
        estimate(timing.p50_ms, timing.p50_interval),
        estimate(timing.p90_ms, timing.p90_interval),
        estimate(timing.p99_ms, timing.p99_interval),
        str(len(timing.samples_ms)),
        number(timing.load_ms),
        number(timing.first_ms),
        "?" if memory is None else decimal(memory, precision=0),
    )


def subject_name(timing: Timing) -> str:
    threads = timing.runtime.threads
    return timing.bundle + (f", {threads} thread{'s' * (threads > 1)}" if threads else "")


def comparison(timing: Timing) -> str | None:
    if (found := timing.comparison) is None:
        return None
    ratio = estimate(found.ratio, found.interval, "×")
    return f"{subject_name(timing)} takes {ratio} the time of {found.baseline}: {found.verdict}."


def layer_rows(layers: tuple[LayerTime, ...]) -> list[tuple[str, ...]]:
    ms, macs = sum(x.ms for x in layers) or 1, sum(x.macs or 0 for x in layers)
    return [
        (
            layer.name,
            layer.kind,
            f"{layer.ms:.3f}",
            f"{layer.ms / ms:.1%}",
            number(layer.macs / 1e6) if layer.macs else "",
            f"{layer.macs / macs:.1%}" if layer.macs else "",
            number(layer.macs / layer.ms / 1e6) if layer.macs and layer.ms else "",
        )
        for layer in layers
    ]
