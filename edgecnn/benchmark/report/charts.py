"""The report's charts."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from edgecnn.benchmark import wording
from edgecnn.benchmark.results import Row, Study, Timing

Studied = tuple[Study, Sequence[Row]]

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
WIDE, NARROW = 9.0, 3.9  # in inches: for a desk, and for a phone


@contextmanager
def style() -> Iterator[None]:
    """Build and save charts inside this."""
    settings: Any = {
        "font.size": 9,
        "font.sans-serif": ["DejaVu Sans"],
        "svg.fonttype": "none",  # text stays text, in any script that the reader has a font for
        "svg.hashsalt": "edgecnn",
        "text.parse_math": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.grid": True,
        "grid.color": "#e6e6e6",
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def as_svg(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
    return stream.getvalue()


def latencies(timings: Sequence[Timing]) -> Figure:
    """All results on one scale."""
    figure = Figure((WIDE, 0.9 + 0.42 * len(timings)))
    axes = figure.subplots()
    for place, timing in enumerate(timings):
        colour = machine_colour(timing, timings)
        ends = [min(timing.samples_ms), max(timing.samples_ms)]
        axes.plot(ends, [place] * 2, color=colour, linewidth=1)
        axes.plot(
            [timing.p50_ms, timing.p99_ms], [place] * 2, color=colour, linewidth=5, alpha=0.45
        )
        axes.plot(timing.p50_ms, place, "o", color=colour)
    axes.set_yticks(range(len(timings)), [_name(timing) for timing in timings])
    axes.set_ylim(len(timings) - 0.4, -0.6)
    milliseconds(axes, "ms: p50 (dot), up to p99 (bar), fastest to slowest call (line)")
    return figure


def distribution(timing: Timing) -> Figure:
    """Every call as a histogram, and the run from start to end."""
    figure = Figure((WIDE, 2.1))
    histogram, course = figure.subplots(1, 2)
    histogram.hist(timing.samples_ms, 60, color=_COLOURS[0], log=True, histtype="stepfilled")
    for percent, dashes in ((50, "-"), (90, "--"), (99, ":")):
        value = getattr(timing, f"p{percent}_ms")
        histogram.axvline(value, color="black", linewidth=0.8, ls=dashes, label=f"p{percent}")
    histogram.set(xlabel="ms", ylabel="calls")
    histogram.set_ylim(bottom=0.6)
    histogram.yaxis.set_major_formatter("{x:g}")
    histogram.yaxis.set_minor_formatter(NullFormatter())
    histogram.legend(loc="upper right")
    rounds = np.split(np.array(timing.samples_ms), np.cumsum(timing.rounds)[:-1])
    places, medians = np.linspace(0, 1, len(rounds)), [np.median(block) for block in rounds]
    course.plot(places, medians, color=_COLOURS[0])
    course.set(
        xlabel="through the run", ylabel="each round's p50, ms", ylim=(0, max(medians) * 1.2)
    )
    course.xaxis.set_major_formatter(PercentFormatter(1))
    heat = [r for r in timing.conditions.readings if r.temperature_c is not None]
    if heat and heat[-1].seconds:
        second = course.twinx()
        places = np.array([r.seconds for r in heat]) / heat[-1].seconds
        second.plot(places, np.array([r.temperature_c for r in heat]), color=_COLOURS[5])
        second.set_ylabel("°C", color=_COLOURS[5])
        second.grid(False)
    return figure


def alike(studies: Sequence[Studied]) -> list[list[Studied]]:
    """Studies of the same blocks share a chart, as far as the colours go."""
    groups: dict[tuple[str, ...], list[Studied]] = {}
    for study, rows in studies:
        groups.setdefault(tuple(map(wording.block_name, rows)), []).append((study, rows))
    size = len(_COLOURS)
    return [same[at : at + size] for same in groups.values() for at in range(0, len(same), size)]


def depthwise(studies: Sequence[Studied]) -> Figure:
    """Measured speed-ups as bars, against the predicted ones."""
    first, thickness = studies[0][1], 0.76 / len(studies)
    figure = Figure((WIDE, 1.1 + 0.2 * len(studies) + len(first) * (0.12 + 0.17 * len(studies))))
    axes = figure.subplots()
    handles: list[Any] = []
    for index, (_, rows) in enumerate(studies):
        places = np.arange(len(rows)) - 0.38 + thickness * (index + 0.5)
        values = [row.measured or 0 for row in rows]
        handles.append(axes.barh(places, values, thickness, color=_COLOURS[index]))
        for place, value, row in zip(places, values, rows, strict=True):
            low, high = (value if end is None else end for end in row.interval)
            axes.plot([low, high], [place] * 2, color="black", linewidth=0.8)
            text = "inconclusive" if row.verdict == "inconclusive" else f"{value:.1f}×"
            end = (max(low, high), place)
            axes.annotate(text, end, (3, 0), textcoords="offset points", va="center")
    places, predicted = np.arange(len(first)), [row.predicted for row in first]
    handles.append(axes.barh(places, predicted, 0.86, color="#dcdcdc", zorder=0.6))
    axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_yticks(places, [wording.block_name(row) for row in first])
    axes.set_ylim(len(first) - 0.45, -0.55)
    axes.set_xlabel("speed-up of a separable block over a dense convolution, with 95% intervals")
    axes.grid(False, axis="y")
    axes.margins(x=0.07)
    names = [
        plain(f"measured on {s.machine.hardware}: {wording.runtime_and_threads(s.runtime)}", 120)
        for s, _ in studies
    ]
    figure.legend(handles, [*names, "predicted from the MACs"], loc="outside upper left")
    return figure


def milliseconds(axes: Axes, label: str) -> None:
    low, high = axes.dataLim.intervalx
    if high > 8 * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(0, high * 1.1)
    axes.set_xlabel(label)


def machine_colour(timing: Timing, timings: Sequence[Timing]) -> str:
    machines = list(dict.fromkeys(other.machine.label for other in timings))
    return _COLOURS[machines.index(timing.machine.label) % len(_COLOURS)]


def _name(timing: Timing) -> str:
    name = wording.subject_name(timing)
    ending = name if len(name) <= 48 else f"…{name[-47:]}"  # a path's end says the most
    return f"{plain(ending, 48)}\n{plain(timing.machine.label, 48)}"


def plain(text: str, width: int) -> str:
    """XML cannot hold control characters at all."""
    printable = "".join(letter if letter.isprintable() else "?" for letter in text)
    return textwrap.shorten(printable, width, placeholder="…")
