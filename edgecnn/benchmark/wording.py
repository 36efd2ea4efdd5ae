"""Figures as people read them, the same in the terminal and in the report."""

from collections.abc import Sequence
from dataclasses import astuple

from rich.filesize import decimal

from edgecnn.benchmark.cautions import sensed
from edgecnn.benchmark.results import (
    Count,
    CountedRow,
    CountedStudy,
    Interval,
    LayerCount,
    LayerTime,
    Peaks,
    Row,
    Runtime,
    Timing,
    Whole,
)
from edgecnn.board.machine import Conditions, Machine
from edgecnn.board.spec import is_picture
from edgecnn.core.sizes import kibibytes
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
COUNT_COLUMNS = (
    "bundle",
    "core",
    "input",
    "accuracy",
    "instructions",
    "per MAC",
    "RAM",
    "stack",
    "flash",
)
LAYER_COUNT_COLUMNS = ("layer", "kind", "instructions", "of all", "MMACs", "per MAC")
COUNTED_COLUMNS = ("block", "verdict", "predicted", "counted", "instructions", "dw part", "dw MACs")
COUNTED_KEY = (
    "The ratios are a dense convolution's instructions over the separable block's. dw part and dw "
    "MACs are the depthwise step's shares of the block."
)
NOT_TIME = (
    "Instructions are counted on an emulated core, and are not cycles or time: a load takes longer "
    "than a sum, and flash may make it wait. Time the model on your board."
)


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
        **({"chip": machine.soc} if machine.soc else {}),
        "system": f"{machine.system}, Python {machine.python}",
        **(sensed(conditions) if conditions else {}),
    }


def input_size(timing: Timing | Count) -> str:
    """A picture's width and height, or else the whole shape."""
    shape = timing.input_shape or ("?",)
    return "×".join(
        map(str, shape[:1:-1] if timing.input_shape and is_picture(timing.input_shape) else shape)
    )


def accuracy(timing: Timing | Count) -> str:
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


def count_row(count: Count) -> tuple[str, ...]:
    return (
        count.bundle,
        count.cpu,
        input_size(count),
        accuracy(count),
        f"{count.instructions:,}",
        number(count.instructions / count.macs) if count.macs else "",
        kibibytes(count.ram_bytes),
        f"{count.stack_bytes:,} B",
        kibibytes(count.flash_bytes),
    )


def count_comparisons(counts: Sequence[Count]) -> list[str]:
    first, *others = counts
    return [
        f"{each.bundle} takes {number(each.instructions / max(first.instructions, 1))}× the "
        f"instructions of {first.bundle}."
        for each in others
    ]


def layer_count_rows(layers: Sequence[LayerCount]) -> list[tuple[str, ...]]:
    total = sum(layer.instructions for layer in layers) or 1
    return [
        (
            layer.name,
            layer.kind,
            f"{layer.instructions:,}",
            f"{layer.instructions / total:.1%}",
            number(layer.macs / 1e6) if layer.macs else "",
            number(layer.instructions / layer.macs) if layer.macs else "",
        )
        for layer in layers
    ]


def counted_title(study: CountedStudy) -> str:
    return (
        f"{study.target}: compiled to C, and built by {study.compiler} for an emulated {study.cpu}"
    )


def counted_rows(study: CountedStudy) -> list[tuple[str, ...]]:
    def cells(row: CountedRow) -> tuple[str, ...]:
        shares = (row.depthwise_share, row.depthwise_mac_share)
        return (
            row.name,
            row.verdict,
            f"{number(row.predicted)}×",
            f"{number(row.counted)}×",
            f"{row.separable_instructions:,}",
            *("" if share is None else f"{share:.0%}" for share in shares),
        )

    return [cells(row) for row in (*study.rows, study.whole) if row]


def block_name(row: Row) -> str:
    """Such as `96→24 at 112×112, stride 2`. A 3×3 kernel and a stride of 1 go without saying."""
    sizes = row.channels_in, row.channels_out, row.height, row.width
    return shape_name(sizes, row.kernel, row.stride)


def shape_name(sizes: Sequence[int], kernel: tuple[int, ...], stride: tuple[int, ...]) -> str:
    """`sizes` are the channels in and out, the height and the width."""
    parts = ["{}→{} at {}×{}".format(*sizes)]
    if kernel != (3, 3):
        parts.append(f"kernel {'×'.join(map(str, kernel))}")
    if set(stride) != {1}:
        parts.append(f"stride {'×'.join(map(str, dict.fromkeys(stride)))}")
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
