"""An export's options. Imports no framework, so that a mistake in them is reported at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgecnn.calibration.effort import EFFORTS
from edgecnn.core.errors import UsageError, unknown
from edgecnn.core.options import option
from edgecnn.data.samples import Sample
from edgecnn.devices import Device
from edgecnn.export.describe import Overrides
from edgecnn.verification.limits import MIN_AGREEMENT, check_min_agreement


@dataclass(frozen=True)
class Gate:
    """Labelled data to score the export on. `max_drop` is in points, and None only reports."""

    data: str | Path
    split: str | None = None
    max_drop: float | None = None
    allow_float: bool = False

    def __post_init__(self) -> None:
        if self.max_drop is not None and not 0 <= self.max_drop <= 100:
            raise UsageError(
                f"{option('max_drop')} is in points, from 0 to 100. Give 1 for one point."
            )


@dataclass(frozen=True)
class Job:
    """Without a `folder`, the bundle is named after the model."""

    device: Device
    precision: str
    folder: Path | None = None
    calibration: Sequence[Sample] | None = None
    overrides: Overrides = field(default_factory=Overrides)
    effort: str = "default"
    gate: Gate | None = None
    min_agreement: float = MIN_AGREEMENT

    def __post_init__(self) -> None:
        if self.effort not in EFFORTS:
            raise unknown("effort", self.effort, EFFORTS)
        check_min_agreement(self.min_agreement)

    def destination(self, model: str) -> Path:
        own = self.precision == self.device.precisions[0]
        name = f"{model}-{self.device.name}" + ("" if own else f"-{self.precision}")
        return self.folder or Path(name)
