"""An export's options. Imports no framework, so that a mistake in them is reported at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from edgecnn.board.spec import INTERPOLATIONS, RESIZES, Precision, check_shape
from edgecnn.calibration.effort import EFFORTS
from edgecnn.core.arrays import Array, Shape
from edgecnn.core.errors import UsageError, option, unknown
from edgecnn.core.files import existing
from edgecnn.data.arrays import holds_arrays, read_arrays
from edgecnn.data.datasets import read_calibration
from edgecnn.data.labels import names_in, read_lines
from edgecnn.data.samples import Sample
from edgecnn.devices import Device, find_device
from edgecnn.remote.board import Host, find_hosts
from edgecnn.runtime.heads import head_names
from edgecnn.verification.errors import MIN_AGREEMENT

BOX_ORDERS = ("xy", "yx")


@dataclass(frozen=True)
class ExportOptions:
    """The keywords of `export_model`. From `input_shape` on, they describe the model, and None is
    left to the model itself or to custom."""

    weights: str | Path | None = None
    precision: str | None = None
    calib: str | Path | None = None
    calib_split: str | None = None
    eval: str | Path | None = None
    split: str | None = None
    max_drop: float | None = None
    allow_float: bool | None = None
    min_agreement: float = MIN_AGREEMENT
    effort: str = "default"
    devices: str | Path | None = None
    host: str | None = None
    runtime: str | None = None
    prefix: str | None = None
    delegate: str | Path | None = None
    input_shape: Sequence[int] | Mapping[str, Sequence[int]] | None = None
    fix: Mapping[str, float | Sequence[float]] | None = None
    scale: float | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    bgr: bool | None = None
    resize: str | None = None
    crop_fraction: float | None = None
    interpolation: str | None = None
    labels: str | Path | Sequence[str] | None = None
    head: str | None = None
    box_order: str | None = None
    pad_value: int | None = None
    decode: str | None = None

    def __post_init__(self) -> None:
        for key in ("mean", "std"):  # one number, or any sequence or array of them
            if (values := getattr(self, key)) is not None:
                object.__setattr__(self, key, tuple(map(float, np.ravel(values))))
        named = {"effort": EFFORTS, "resize": RESIZES, "interpolation": INTERPOLATIONS}
        for kind, choices in (*named.items(), ("head", head_names()), ("box_order", BOX_ORDERS)):
            if (value := getattr(self, kind)) is not None and value not in choices:
                raise unknown(kind, value, choices)
        self._check_limits()
        self._check_description()

    def _check_limits(self) -> None:
        if self.eval is None and self.max_drop is not None:
            raise UsageError(
                f"{option('max_drop')} needs labelled data. Add {option('eval', 'DATA')}."
            )
        if self.calib is None and (self.calib_split or (self.split and self.eval is None)):
            raise UsageError(
                f"There is no data to take that split from. Add {option('calib', 'DATA')}."
            )
        if self.max_drop is not None and not 0 <= self.max_drop <= 100:
            raise UsageError(
                f"{option('max_drop')} is in points, from 0 to 100. Give 1 for one point."
            )
        if not 0 <= self.min_agreement <= 1:
            raise UsageError(
                f"{option('min_agreement')} is a fraction from 0 to 1, such as 0.6, not "
                f"{self.min_agreement:g}."
            )

    def _check_description(self) -> None:
        for shape in self.shapes.values():
            check_shape(shape)
        for name, values in self.fixed.items():
            if not values or not all(map(math.isfinite, values)):
                raise UsageError(f"{option('fix')} needs finite numbers, as in {name}=16000.")
        if self.scale is not None and not 0 < self.scale <= 1:
            raise UsageError(
                f"{option('scale')} multiplies pixels of 0 to 255, so give 1/255 or 1, not "
                f"{self.scale:g}."
            )
        if not all(map(math.isfinite, self.mean or ())):
            raise UsageError(f"{option('mean')} must be finite numbers, such as 0.485,0.456,0.406.")
        if not all(0 < value < math.inf for value in self.std or ()):
            raise UsageError(f"{option('std')} must be above zero, such as 0.229,0.224,0.225.")
        if self.pad_value is not None and self.pad_value not in range(256):
            raise UsageError(f"{option('pad_value')} must be a grey level from 0 to 255.")
        if self.decode is not None:
            file, _, function = str(self.decode).rpartition(":")
            if not (file.endswith(".py") and function.isidentifier()):
                raise UsageError(
                    f"{option('decode')} needs a file and a function in it, such as "
                    f"decoding.py:decode, not '{self.decode}'."
                )
            existing(file, "file")
            if self.head or self.box_order:
                raise UsageError(
                    f"{option('decode')} takes the place of {option('head')} and "
                    f"{option('box_order')}. Leave those out."
                )
        if self.crop_fraction is not None and not 0.1 <= self.crop_fraction <= 1:
            raise UsageError(f"{option('crop_fraction')} must be from 0.1 to 1, such as 0.875.")
        if self.crop_fraction is not None and self.resize not in (None, "crop"):
            raise UsageError(
                f"{option('crop_fraction')} goes with {option('resize', 'crop')}. Leave one of "
                "them out."
            )

    @property
    def normalised(self) -> bool:
        """Whether the user states the normalisation. Any one of the three does."""
        return (self.scale, self.mean, self.std) != (None, None, None)

    @property
    def fixed(self) -> dict[str, tuple[float, ...]]:
        return {name: tuple(map(float, np.ravel(x))) for name, x in (self.fix or {}).items()}

    @property
    def shapes(self) -> dict[str, Shape]:
        """By the inputs' names. The only input needs none."""
        if isinstance(self.input_shape, Mapping):
            return {name: tuple(shape) for name, shape in self.input_shape.items()}
        return {} if self.input_shape is None else {"": tuple(self.input_shape)}


@dataclass(frozen=True)
class Job:
    """Options with their names and files looked up."""

    device: Device
    precision: Precision
    options: ExportOptions = field(default_factory=ExportOptions)
    folder: Path | None = None
    calibration: Sequence[Sample] | None = None
    labels: tuple[str, ...] | None = None
    arrays: Mapping[str, Array] | None = None  # to calibrate on, in place of pictures
    host: Host | None = None
    for_timing: bool = False  # so the file is not verified
    timed: bool = False  # beside the fp32 file, for a summary
    every_gain: bool = False  # so it is as slow as any calibration could make it
    label_lines: tuple[str, ...] = ()  # as they stand, with their spaces and any empty ones

    @staticmethod
    def of(target: str, folder: Path | None, options: ExportOptions) -> "Job":
        device = find_device(target, options.devices).with_runtime(options.runtime, options.prefix)
        device = device.with_delegate(options.delegate)
        if device.delegate and not device.on_cpu and options.allow_float is None:
            options = replace(options, allow_float=False)
        precision, samples, labels = device.precision(options.precision), None, options.labels
        if options.eval is not None:
            existing(options.eval, "data folder")
        arrays = (
            read_arrays(options.calib) if options.calib and holds_arrays(options.calib) else None
        )
        if options.calib is not None and arrays is None:
            split = options.calib_split or (options.split if options.eval is None else None)
            samples = read_calibration(options.calib, split)
        lines = read_lines(labels) if isinstance(labels, str | Path) else tuple(labels or ())
        labels = names_in(lines) if isinstance(labels, str | Path) else labels
        return Job(
            device,
            precision,
            options,
            folder,
            samples,
            None if labels is None else tuple(labels),
            arrays,
            host=None if options.host is None else find_hosts([options.host], options.devices)[0],
            label_lines=lines,
        )

    def destination(self, model: str) -> Path:
        own = self.precision == self.device.precisions[0]
        name = f"{model}-{self.device.name}" + ("" if own else f"-{self.precision}")
        if self.options.runtime not in (None, self.device.name):
            name += f"-{self.device.runtime}"
        return self.folder or Path(name)
