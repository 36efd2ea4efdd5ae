"""Export a model as a verified bundle."""

import os
from collections.abc import Sequence
from pathlib import Path

from edgecnn.devices import find_device
from edgecnn.evaluation.datasets import read_images
from edgecnn.runtime.board.bundle import Bundle
from edgecnn.runtime.board.errors import EdgeCNNError, missing_extra

__all__ = ["export_model"]


def export_model(
    model: str | os.PathLike[str],
    target: str,
    output: str | Path | None = None,
    *,
    weights: str | Path | None = None,
    precision: str | None = None,
    calib: str | Path | None = None,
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
    samples = None if calib is None else read_images(calib)
    try:  # only now, so that the mistakes above are reported at once
        from edgecnn.export.describe import Overrides
        from edgecnn.export.pipeline import Job, run_export
        from edgecnn.export.source import open_source
    except ModuleNotFoundError as error:
        raise missing_extra(str(error.name), "export") from error
    overrides = Overrides(
        input_shape, scale, mean, std, bgr, resize, crop_fraction, interpolation, labels, head
    )
    folder, name = None if output is None else Path(output), os.fspath(model)
    if folder and Path(name).resolve().parent == folder.resolve() and Path(name).exists():
        raise EdgeCNNError(f"'{folder}' holds the model itself. Choose another folder with -o.")
    job = Job(device, precision, folder, samples, overrides)
    return run_export(lambda: open_source(name, weights, overrides.shape), job)
