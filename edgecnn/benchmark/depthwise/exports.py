"""The study's models, sent through the same export as any other."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import onnx

from edgecnn.backends import backend_for
from edgecnn.benchmark.depthwise.blocks import Block, Stack, build
from edgecnn.benchmark.depthwise.twin import dense_twin, find_separable
from edgecnn.board.bundle import Bundle
from edgecnn.board.spec import Precision, Preprocessing, Weights
from edgecnn.core import progress
from edgecnn.core.errors import EdgeCNNError
from edgecnn.data.generated import generated_image
from edgecnn.data.samples import Sample
from edgecnn.devices import Device
from edgecnn.export.convert import convert
from edgecnn.export.describe import choose_preprocessing
from edgecnn.export.options import Job, Options
from edgecnn.export.pipeline import run_export
from edgecnn.export.source import open_source
from edgecnn.frontend.onnx_file import onnx_source
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Graph
from edgecnn.graph.serialize import OnnxWriter
from edgecnn.runtime.heads import RAW
from edgecnn.runtime.preprocess import preprocess

_TIMING_ONLY = Weights("generated", warning="These weights are good for timing only.")
_IMAGES = {"stack": 4, "model": 12}  # speed does not depend on how good the scales are


@dataclass(frozen=True)
class Pair:
    """A model and its dense twin. `blocks` counts its separable layers of each shape."""

    name: str
    blocks: Counter[Block]
    separable: Graph
    dense: Graph
    preprocessing: Preprocessing

    @property
    def predicted(self) -> float:
        dense, separable = (
            sum(graph.macs(node) for node in graph.layers())
            for graph in (self.dense, self.separable)
        )
        return dense / separable


def read_pair(model: str, shape: Sequence[int] | None) -> Pair:
    size = Options(input_shape=shape).shapes
    with progress.stage("Reading the model"), _quietly():
        source = open_source(model, None if model.lower().endswith(".onnx") else "random", size)
        plain = Device("onnx", "onnxruntime", (Precision.FP32,))
        graph, _ = convert(source, backend_for(plain, Precision.FP32))
    layers = find_separable(graph) if source.takes_pictures and source.shape[0] == 1 else []
    if not layers:
        raise EdgeCNNError(
            f"'{model}' has no depthwise convolution that feeds a 1×1 one. Leave out MODEL, to "
            "study the layer shapes of MobileNet and Xception."
        )
    spec, _ = choose_preprocessing(source.preprocessing, True, source.shape, RAW, Options())
    image = preprocess(generated_image(0, spec.height, spec.width), spec)
    blocks = Counter(layer.block for layer in layers)
    return Pair(source.name, blocks, graph, dense_twin(graph, layers, image), spec)


def export_stack(stack: Stack, device: Device, precision: Precision, folder: Path) -> Bundle:
    spec = Preprocessing(stack.block.height, stack.block.width, mean=(0.5,) * 3, std=(0.25,) * 3)
    name = f"{stack.kind or 'empty'}-{stack.depth}"
    return _export(build(stack), name, spec, _IMAGES["stack"], Job(device, precision), folder)


def export_pair(pair: Pair, device: Device, precision: Precision, folder: Path) -> list[Bundle]:
    """The twin, then the model."""
    job = Job(device, precision)
    return [
        _export(graph, name, pair.preprocessing, _IMAGES["model"], job, folder)
        for name, graph in (("twin", pair.dense), ("model", pair.separable))
    ]


def _export(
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
    with _quietly():
        job = replace(job, folder=place / name, calibration=samples, options=Options(effort="fast"))
        bundle = run_export(source, job)
    file.unlink()
    return bundle


@contextmanager
def _quietly() -> Iterator[None]:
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
