"""Exporting a synthetic model, as any model is exported."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import onnx

from edgecnn.board.bundle import Bundle
from edgecnn.board.spec import Preprocessing, Weights
from edgecnn.core import progress
from edgecnn.data.generated import generated_image
from edgecnn.data.samples import Sample
from edgecnn.export.options import ExportOptions, Job
from edgecnn.export.pipeline import run_export
from edgecnn.frontend.onnx_file import onnx_source
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Graph
from edgecnn.graph.serialize import OnnxWriter
from edgecnn.runtime.heads import RAW

_TIMING_ONLY = Weights("generated", warning="These weights are good for timing only.")


def export_graph(
    graph: Graph, name: str, spec: Preprocessing, images: int, job: Job, folder: Path
) -> Bundle:
    place = Path(tempfile.mkdtemp(dir=folder))
    file = place / f"{name}.onnx"
    onnx.save(OnnxWriter(graph).write(), file)

    def source() -> Source:
        return replace(onnx_source(file, None), weights=_TIMING_ONLY, preprocessing=spec, head=RAW)

    size = max(spec.height, spec.width, 32)
    samples = [
        Sample(str(n), cache(partial(generated_image, n, size, size))) for n in range(images)
    ]
    with quietly():
        job = replace(
            job, folder=place / name, calibration=samples, options=ExportOptions(effort="fast")
        )
        bundle = run_export(source, job)
    file.unlink()
    return bundle


@contextmanager
def quietly() -> Iterator[None]:
    """Warnings about accuracy mean nothing here, and each export's progress bars would flicker."""
    loggers = [logging.getLogger(f"edgecnn.{name}") for name in ("export", "models", "calibration")]
    levels = [logger.level for logger in loggers]
    token = progress.display.set(progress.silent)
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        yield
    finally:
        progress.display.reset(token)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
