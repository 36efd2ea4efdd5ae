"""Figures as people read them, the same in the terminal and in the report."""

from collections.abc import Sequence
from dataclasses import astuple

from rich.filesize import decimal

from edgecnn.benchmark.cautions import sensed
from edgecnn.benchmark.results import Interval, LayerTime, Peaks, Row, Runtime, Timing, Whole
from edgecnn.board.machine import Conditions, Machine
from edgecnn.board.spec import is_picture
from edgecnn.runtime.heads import metric_title

LATENCY_COLUMNS = ("bundle", "input", "accuracy", "per second", "p50 ms", "p90 ms", "p99 ms")
START_COLUMNS = ("bundle", "runtime", "calls", "load ms", "first ms", "memory")
FRAME_COLUMNS = ("bundle", "before ms", "model ms", "after ms", "frames/s")
ENERGY_COLUMNS = ("bundle", "watts", "idle watts", "mJ per frame", "of which above idle")
BLOCK_ENERGY_COLUMNS = ("block", "dense mJ", "separable mJ")
DEPTHWISE_COLUMNS = (
    "block",
    "verdict",
    "bound by",
    "predicted",
    "measured",
    "ms",
    "dw time",
    "dw MACs",
)
DEPTHWISE_KEY = (
    "Speed-ups are over a dense convolution, with 95% intervals. ms is the separable block's "
    "cost; dw time and dw MACs are the depthwise step's shares of the block."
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


def input_size(timing: Timing) -> str:
    """A picture's width and height, or else the whole shape."""
    shape = timing.input_shape or ("?",)
    return "×".join(
        map(str, shape[:1:-1] if timing.input_shape and is_picture(timing.input_shape) else shape)
    )


def accuracy(timing: Timing) -> str:
    score = timing.accuracy
    return f"{score.exported:.1%} {metric_title(score.metric)}" if score else "?"


def latency_row(timing: Timing) -> tuple[str, ...]:
    return (
        subject_name(timing),
        input_size(timing),
        accuracy(timing),
        number(timing.fps),
        estimate(timing.p50_ms, timing.p50_interval),
        estimate(timing.p90_ms, timing.p90_interval),
        estimate(timing.p99_ms, timing.p99_interval),
    )


def start_row(timing: Timing) -> tuple[str, ...]:
    memory = timing.peak_memory_bytes
    return (
        subject_name(timing),
        runtime_name(timing.runtime),
        str(len(timing.samples_ms)),
        number(timing.load_ms),
        number(timing.first_ms),
        "?" if memory is None else decimal(memory, precision=0),
    )


def frame_rows(timings: Sequence[Timing]) -> list[tuple[str, ...]]:
    return [
        (subject_name(timing), *map(number, (x.before_ms, x.model_ms, x.after_ms, x.fps)))
        for timing in timings
        if (x := timing.frames)
    ]


def energy_row(timing: Timing) -> tuple[str, ...]:
    figures = map(number, astuple(timing.energy)) if timing.energy else ["unknown"] * 4
    return (subject_name(timing), *figures)


def block_energy_rows(rows: Sequence[Row], whole: Whole | None) -> list[tuple[str, ...]]:
    """None at all where the machine has no sensor."""
    parts: list[tuple[str, Row | Whole]] = [(block_name(row), row) for row in rows]
    parts += [(f"all of {whole.model}", whole)] if whole else []
    return [
        (name, number(part.dense_millijoules), number(part.separable_millijoules))
        for name, part in parts
        if (part.dense_millijoules, part.separable_millijoules) != (None, None)
    ]


def subject_name(timing: Timing) -> str:
    return timing.bundle + _threads(timing.runtime)


def runtime_and_threads(runtime: Runtime) -> str:
    return runtime_name(runtime) + _threads(runtime)


def _threads(runtime: Runtime) -> str:
    return (
        f", {runtime.threads} thread{'s' if runtime.threads > 1 else ''}" if runtime.threads else ""
    )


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


def block_name(row: Row) -> str:
    """Such as `96→24 at 112×112, stride 2`. A 3×3 kernel and a stride of 1 go without saying."""
    parts = [f"{row.channels_in}→{row.channels_out} at {row.height}×{row.width}"]
    if row.kernel != (3, 3):
        parts.append(f"kernel {'×'.join(map(str, row.kernel))}")
    if set(row.stride) != {1}:
        parts.append(f"stride {'×'.join(map(str, dict.fromkeys(row.stride)))}")
    return ", ".join(parts)


def depthwise_row(row: Row) -> tuple[str, ...]:
    more = f" and {row.count - 1} more" if row.count > 1 else ""
    return (
        f"{block_name(row)} ({row.layer}{more})",
        row.verdict,
        row.bound or "?",
        f"{number(row.predicted)}×",
        estimate(row.measured, row.interval, "×"),
        number(row.separable_ms if row.separable_ms > 0 else None),  # noise hid its cost
        "?" if row.depthwise_time_share is None else f"{row.depthwise_time_share:.0%}",
        f"{row.depthwise_mac_share:.1%}",
    )


def peaks(found: Peaks) -> str:
    return (
        f"At best it does {number(found.gmacs_per_s)} GMAC/s and moves {number(found.gb_per_s)} "
        f"GB/s, and a block with no work takes {number(found.overhead_ms * 1e3)} µs."
    )


def whole_model(whole: Whole) -> str:
    measured = estimate(whole.measured, whole.interval, "×")
    return (
        f"All of {whole.model} takes {number(whole.separable_ms)} ms, and its dense twin "
        f"{number(whole.dense_ms)} ms: a speed-up of {measured} "
        f"where the MACs predict {number(whole.predicted)}× ({whole.verdict})."
    )
