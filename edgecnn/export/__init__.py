"""Export a model as a verified bundle."""

import os
from collections.abc import Sequence
from pathlib import Path

from edgecnn.board.bundle import Bundle
from edgecnn.core.errors import EdgeCNNError, UsageError, importing
from edgecnn.core.files import existing
from edgecnn.core.options import option
from edgecnn.data.datasets import read_calibration
from edgecnn.devices import find_device
from edgecnn.export.describe import Overrides, read_labels
from edgecnn.export.job import Gate, Job
from edgecnn.verification.limits import MIN_AGREEMENT

__all__ = ["export_model"]


def export_model(
    model: str | os.PathLike[str],
    target: str,
    output: str | Path | None = None,
    *,
    weights: str | Path | None = None,
    precision: str | None = None,
    calib: str | Path | None = None,
    calib_split: str | None = None,
    eval: str | Path | None = None,
    split: str | None = None,
    max_drop: float | None = None,
    allow_float: bool = False,
    min_agreement: float = MIN_AGREEMENT,
    effort: str = "default",
    devices: str | Path | None = None,
    input_shape: Sequence[int] | None = None,
    scale: float | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    bgr: bool | None = None,
    resize: str | None = None,
    crop_fraction: float | None = None,
    interpolation: str | None = None,
    labels: str | Path | Sequence[str] | None = None,
    head: str | None = None,
) -> Bundle:
    """What `edgecnn export` does, with its options.

    The result has the folder as `path`, and can be passed to `load`. Raises EdgeCNNError, and then
    leaves no bundle.
    """
    device = find_device(target, devices)
    precision = device.precision(precision)
    if eval is None and (max_drop is not None or allow_float):
        raise UsageError(
            f"{option('max_drop')} and {option('allow_float')} need labelled data. Add "
            f"{option('eval', 'DATA')}."
        )
    if allow_float and max_drop is None:
        raise UsageError(
            f"{option('allow_float')} acts only when int8 misses a limit. Add "
            f"{option('max_drop', 'POINTS')}."
        )
    if calib is None and (calib_split or (split and eval is None)):
        raise UsageError(
            f"There is no data to take that split from. Add {option('calib', 'DATA')}."
        )
    gate = (
        None if eval is None else Gate(existing(eval, "data folder"), split, max_drop, allow_float)
    )
    samples = (
        None if calib is None else read_calibration(calib, calib_split or (None if gate else split))
    )
    if isinstance(labels, str | Path):
        labels = read_labels(labels)
    overrides = Overrides(
        input_shape, scale, mean, std, bgr, resize, crop_fraction, interpolation, labels, head
    )
    folder, name = None if output is None else Path(output), os.fspath(model)
    if folder and Path(name).resolve().parent == folder.resolve() and Path(name).exists():
        raise EdgeCNNError(
            f"'{folder}' holds the model itself. Choose another folder with {option('output')}."
        )
    job = Job(device, precision, folder, samples, overrides, effort, gate, min_agreement)
    with importing("export"):  # only now, so that the mistakes above are reported at once
        from edgecnn.export.pipeline import run_export
        from edgecnn.export.source import open_source
    return run_export(lambda: open_source(name, weights, overrides.shape), job)
