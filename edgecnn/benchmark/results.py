"""The records in a result file. docs/benchmarking.md describes each key."""

# ruff: noqa: UP045 (`from_json` reads Optional)

from dataclasses import dataclass, field
from datetime import datetime, timezone
from importlib import metadata
from typing import Optional

from edgecnn.runtime.board.manifest import Accuracy

FORMAT = 1

# The two ends of a 95% interval. An end is None where the samples are too few to set it.
Interval = tuple[Optional[float], ...]


@dataclass(frozen=True)
class Machine:
    """`host` is what --host called it, or None for the machine that edgecnn itself ran on."""

    host: Optional[str]
    name: str
    cpu: str
    arch: str
    cores: int
    board: Optional[str]
    system: str
    python: str
    l4t: Optional[str] = None
    vnni: bool = False
    emulated: bool = False

    @property
    def hardware(self) -> str:
        return (self.board or self.cpu) + (", emulated" if self.emulated else "")

    @property
    def label(self) -> str:
        return f"{self.host or self.name} ({self.hardware})"


@dataclass(frozen=True)
class Reading:
    """The sensors, `seconds` into the timing. None is unknown."""

    seconds: float
    temperature_c: Optional[float]
    cpu_mhz: Optional[float]
    gpu_mhz: Optional[float]
    throttled: Optional[bool]


@dataclass(frozen=True)
class Conditions:
    governor: Optional[str]
    power_mode: Optional[str]
    readings: tuple[Reading, ...]


@dataclass(frozen=True)
class Runtime:
    """What really ran the model."""

    name: str
    version: str
    device: str
    precision: str
    threads: Optional[int]


@dataclass(frozen=True)
class Comparison:
    """`ratio` is this result's time over that of `baseline`."""

    baseline: str
    ratio: float
    interval: Interval
    verdict: str


@dataclass(frozen=True)
class LayerTime:
    name: str
    kind: str
    ms: float
    macs: Optional[int]


@dataclass(frozen=True)
class Timing:
    """One bundle, at one thread count, on one machine. `rounds` counts each round's samples."""

    bundle: str
    model: str
    target: str
    sha256: str
    machine: Machine
    runtime: Runtime
    p50_ms: float
    p50_interval: Interval
    p90_ms: float
    p90_interval: Interval
    p99_ms: float
    p99_interval: Interval
    load_ms: Optional[float]
    first_ms: Optional[float]
    warm_up_calls: Optional[int]
    peak_memory_bytes: Optional[int]
    reference_snr_db: Optional[float]
    includes: str
    accuracy: Optional[Accuracy]
    comparison: Optional[Comparison]
    layers: Optional[tuple[LayerTime, ...]]
    warnings: tuple[str, ...]
    conditions: Conditions
    rounds: tuple[int, ...]
    samples_ms: tuple[float, ...]


@dataclass(frozen=True)
class Failure:
    """`subject` is the bundle or target that failed, or None for the whole machine."""

    host: Optional[str]
    subject: Optional[str]
    error: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.host, self.subject, self.error)))


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


@dataclass(frozen=True)
class _Document:
    format: int = FORMAT
    kind: str = ""
    edgecnn: str = field(default_factory=lambda: metadata.version("edgecnn"))
    created: str = field(default_factory=_now)
    failures: tuple[Failure, ...] = ()


@dataclass(frozen=True)
class Bench(_Document):
    kind: str = "bench"
    results: tuple[Timing, ...] = ()


@dataclass(frozen=True)
class Row:
    """A separable block against the dense convolution of its shape. Speed-ups are dense time over
    separable time. `height` and `width` are the input's, and the model has `count` such blocks."""

    host: Optional[str]
    target: str
    layer: str
    count: int
    channels_in: int
    channels_out: int
    height: int
    width: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    predicted: float
    measured: Optional[float]
    interval: Interval
    verdict: str
    dense_ms: float
    separable_ms: float
    depthwise_time_share: Optional[float]
    depthwise_mac_share: float


@dataclass(frozen=True)
class Whole:
    """A model against its dense twin. `predicted` is the ratio of their multiplications."""

    model: str
    predicted: float
    measured: Optional[float]
    interval: Interval
    verdict: str
    dense_ms: float
    separable_ms: float


@dataclass(frozen=True)
class Study:
    """One target on one machine. Its rows are those with its `target` and its machine's `host`."""

    target: str
    machine: Machine
    runtime: Runtime
    whole: Optional[Whole]
    advice: str
    warnings: tuple[str, ...]
    conditions: Conditions


@dataclass(frozen=True)
class Depthwise(_Document):
    kind: str = "depthwise"
    rows: tuple[Row, ...] = ()
    studies: tuple[Study, ...] = ()

    def rows_of(self, study: Study) -> list[Row]:
        key = (study.machine.host, study.target)
        return [row for row in self.rows if (row.host, row.target) == key]
