"""The records in a bundle's manifest.json. docs/bundle.md describes each key."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Dict, Iterable, Optional, Tuple

from ..core.arrays import Feed, arrays_of, feed_of
from .machine import Machine
from .outputs import OutputMap, SourceOutput
from .spec import CHead, HeadSpec, Precision, Preprocessing, Tensor, Weights

FORMAT = 3
DLA = "DLA"  # as a target's device
PREQUANTISED = "kept"  # as a calibration's effort: the scales are those of a quantised source


@dataclass(frozen=True)
class Target:
    """What a bundle keeps of its devices.yaml entry. `device` is CPU, GPU, NPU or DLA."""

    name: str
    runtime: str
    version: Optional[str] = None
    device: Optional[str] = None
    threads: Optional[int] = None
    delegate: Optional[str] = None  # a library: a name for the system to find, or a full path


@dataclass(frozen=True)
class MixedPrecision:
    """The layers that were kept out of int8 to pass a check, and what that costs.

    `int8_score` is the score without them, if there are labelled images. `latency_ratio` is the
    time with them over the time without, on the exporting machine's `timed_on`.
    """

    layers: Tuple[str, ...]
    mac_share: float
    int8_score: Optional[float]
    latency_ratio: Optional[float] = None
    timed_on: Optional[str] = None


@dataclass(frozen=True)
class Regions:
    """Which parts of a file are not static int8, as shares of the arithmetic, and why.

    `static_snr_db` is what static int8 throughout reached in simulation: `calibrated` at the
    export's effort, or else with plain ranges.
    """

    static_snr_db: float
    calibrated: bool
    dynamic_share: float
    float_share: float
    float_layers: Tuple[str, ...]


@dataclass(frozen=True)
class LayerError:
    """The shares of the outputs' noise that come from rounding a layer's weights and its output."""

    layer: str
    weights: float
    activations: float


@dataclass(frozen=True)
class Calibration:
    images: int
    generated: bool
    sha256: str
    effort: str = "fast"
    mixed_precision: Optional[MixedPrecision] = None
    errors: Tuple[LayerError, ...] = ()
    regions: Optional[Regions] = None


@dataclass(frozen=True)
class OutputCheck:
    """One output, or one part of it, against the source model.

    `worst_channel` is named where the part has several, each with enough values to be judged alone.
    """

    name: str
    snr_db: float
    simulated_snr_db: float
    max_error: float
    worst_channel: Optional[str] = None
    worst_channel_snr_db: Optional[float] = None


@dataclass(frozen=True)
class Accuracy:
    """A score on labelled data, as a fraction. `metric` is its key in the JSON of `eval`."""

    metric: str
    images: int
    source: float
    exported: float
    data: Optional[str] = None  # a hash of the images and their labels, whatever their names


@dataclass(frozen=True)
class BoardCheck:
    """The board that verified an export. It computed the `kept` layers wrongly, until they were
    given a higher precision."""

    machine: Machine
    threads: Optional[int]
    p50_ms: float
    p90_ms: float
    kept: Tuple[str, ...] = ()


@dataclass(frozen=True)
class Speed:
    """How many times as fast as the fp32 file it ran on that `cpu`: the verifying board's, or else
    one thread of the workstation's."""

    over_fp32: float
    cpu: str


@dataclass(frozen=True)
class Verification:
    """`thin_evidence` says what these images could not show. The agreement is of `answers` in
    `answered_images`, which include images that served for calibration."""

    runtime: str
    images: int
    generated: bool
    outputs: Tuple[OutputCheck, ...]
    top1_agreement: Optional[float] = None
    detection_agreement: Optional[float] = None
    accuracy: Optional[Accuracy] = None
    warnings: Tuple[str, ...] = ()
    thin_evidence: Tuple[str, ...] = ()
    pixel_agreement: Optional[float] = None
    embedding_agreement: Optional[float] = None
    board: Optional[BoardCheck] = None
    answers: Optional[int] = None
    answered_images: Optional[int] = None
    keypoint_agreement: Optional[float] = None
    text_agreement: Optional[float] = None
    picture_agreement: Optional[float] = None
    speed: Optional[Speed] = None


@dataclass(frozen=True)
class Operator:
    """How often an operator occurs in the model file at one precision."""

    name: str
    precision: str
    count: int


def count_operators(found: Iterable[tuple[str, str]]) -> tuple[Operator, ...]:
    """From each operator's name and precision."""
    return tuple(Operator(*key, count) for key, count in Counter(found).most_common())


@dataclass(frozen=True)
class Layer:
    """A layer with weights. The model file names its operator, or its output, `name`."""

    name: str
    kind: str
    macs: int


@dataclass(frozen=True)
class Fallback:
    """A layer that the target's DLA or NPU cannot run, so that its GPU or its CPU does."""

    layer: str
    reason: str


@dataclass(frozen=True)
class Tiling:
    """The file's first `operators` run in so many patches, for that share more of its MACs."""

    tiles: int
    operators: int
    extra_macs: float


@dataclass(frozen=True)
class Scratch:
    """The parts of a microcontroller's arena that the C library may use: one to preprocess a frame
    of the given size, and one to decode the outputs."""

    frame_width: int
    frame_height: int
    input_offset: int
    input_bytes: int
    output_offset: int
    output_bytes: int


@dataclass(frozen=True)
class Npu:
    """By Vela: the `share` of the operators on the NPU, and its estimate of their `cycles`."""

    name: str
    vela: str
    share: float
    cycles: int
    on_cpu: Tuple[str, ...] = ()


@dataclass(frozen=True)
class Emulated:
    """A compiled model on an emulated core. The sizes are the linker's, but for the stack's."""

    compiler: str
    instructions: int
    ram_bytes: int
    stack_bytes: int
    flash_bytes: int


@dataclass(frozen=True)
class CompiledStep:
    """Operators that run as one, and the name of the first one's result."""

    kinds: Tuple[str, ...]
    name: str
    macs: int


@dataclass(frozen=True)
class Compiled:
    """A model as C. Its `arena_bytes` have no room for the C library's scratch. Dead channels had
    the share `removed_macs` of the work."""

    prefix: str
    arena_bytes: int
    steps: Tuple[CompiledStep, ...]
    removed_macs: float = 0.0
    cpu: Optional[str] = None
    emulated: Optional[Emulated] = None


@dataclass(frozen=True)
class Manifest:
    """`fp32_layers` would overflow in fp16. `assumed` names preprocessing that was guessed.

    A model that takes arrays and not pictures has no `preprocessing`. `format` is that of the
    stored file, and only for showing: the rest is always in today's form.
    """

    format: int
    model: str
    target: Target
    precision: Precision
    weights: Weights
    preprocessing: Optional[Preprocessing]
    head: HeadSpec
    input: Tensor
    outputs: Tuple[Tensor, ...]
    assumed: Tuple[str, ...] = ()
    fp32_layers: Tuple[str, ...] = ()
    trtexec: Optional[str] = None
    calibration: Optional[Calibration] = None
    verification: Optional[Verification] = None
    tools: Dict[str, str] = field(default_factory=dict)
    files: Dict[str, str] = field(default_factory=dict)
    operators: Tuple[Operator, ...] = ()
    layers: Tuple[Layer, ...] = ()
    labels: Optional[Tuple[str, ...]] = None
    more_inputs: Tuple[Tensor, ...] = ()
    fallbacks: Tuple[Fallback, ...] = ()
    c_head: Optional[CHead] = None
    arena_bytes: Optional[int] = None
    flash_bytes: Optional[int] = None
    tiling: Optional[Tiling] = None
    npu: Optional[Npu] = None
    scratch: Optional[Scratch] = None
    compiled: Optional[Compiled] = None
    holds_user_sample: bool = False  # as its reference input
    source_outputs: Tuple[SourceOutput, ...] = ()  # if the file does not give them as they are
    fixed: Dict[str, Tuple[float, ...]] = field(default_factory=dict)  # inputs made constants

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return (self.input, *self.more_inputs)

    @property
    def batch(self) -> int:
        """How many samples one run takes, where each input and output has one row for each."""
        firsts = {(*tensor.shape, 1)[0] for tensor in (*self.inputs, *self.outputs)}
        return firsts.pop() if len(firsts) == 1 and len(self.input.shape) > 1 else 1

    @property
    def output_map(self) -> OutputMap:
        cut = self.source_outputs
        return OutputMap(self.outputs, cut) if cut else OutputMap.uncut(self.outputs)

    @property
    def sample_outputs(self) -> OutputMap:
        """For one sample of a fixed batch."""
        return self.output_map if self.batch == 1 else self.output_map.of_one_sample()

    @property
    def frame(self) -> Preprocessing:
        """What a head places its answers by. For arrays, that is the first input's own size."""
        *_, height, width = (1, 1, *self.input.shape)
        return self.preprocessing or Preprocessing(height, width)

    @property
    def has_scales(self) -> bool:
        """Whether they are in a file of their own, beside a float graph."""
        return self.target.device == DLA and self.precision.integer

    def encode(self, real: Feed) -> Feed:
        return feed_of(map(Tensor.encode, self.inputs, arrays_of(real)))
