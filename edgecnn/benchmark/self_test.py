"""The self-test of `doctor`: tiny models through each precision that a machine has."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgecnn.benchmark.doctor import Checkup
from edgecnn.benchmark.synthetic import export_graph
from edgecnn.board.spec import Preprocessing
from edgecnn.core import progress
from edgecnn.core.errors import EdgeCNNError
from edgecnn.devices import Device
from edgecnn.export.options import Job
from edgecnn.graph.build import Builder
from edgecnn.graph.core import Graph
from edgecnn.remote.board import Host

_SPEC = Preprocessing(16, 16, mean=(0.5,) * 3, std=(0.25,) * 3)
_IMAGES = 8


@dataclass(frozen=True)
class Check:
    """One model at one precision. It has passed if there is no `error`."""

    target: str
    precision: str
    model: str
    error: str | None
    runtime: str | None = None
    snr_db: float | None = None
    simulated_snr_db: float | None = None
    p50_ms: float | None = None


def self_test(host: Host, checkup: Checkup, entries: Mapping[str, Device]) -> list[Check]:
    usable = {finding.runtime for finding in checkup.runtimes if finding.usable}
    devices = [entries[name] for name in checkup.targets if entries[name].runtime in usable]
    jobs = [Job(d, p, host=host if host.name else None) for d in devices for p in d.precisions]
    cases = list(product(jobs, _models().items()))
    label = f"{host.name}: Testing" if host.name else "Testing"
    with TemporaryDirectory(prefix="edgecnn-") as folder:
        tracked = progress.track(cases, label, len(cases))
        return [_check(job, name, graph, Path(folder)) for job, (name, graph) in tracked]


def _check(job: Job, name: str, graph: Graph, folder: Path) -> Check:
    subject = (job.device.name, str(job.precision), name)
    try:
        found = export_graph(graph, name, _SPEC, _IMAGES, job, folder).manifest.verification
    except EdgeCNNError as error:
        return Check(*subject, str(error))
    assert found is not None
    board, worst = found.board, min(found.outputs, key=lambda part: part.snr_db)
    wrong = f"It computes {', '.join(board.kept)} wrongly." if board and board.kept else None
    p50_ms = board.p50_ms if board else None
    return Check(*subject, wrong, found.runtime, worst.snr_db, worst.simulated_snr_db, p50_ms)


class _Net(Builder):
    def __init__(self) -> None:
        super().__init__(Graph(("image",), {"image": _SPEC.shape}))
        self._random = np.random.default_rng(0)

    def layer_on(self, x: str, name: str, channels: int, kernel: int = 1, group: int = 1) -> str:
        self.layer, shape = name, (channels, self.shape(x)[1] // group, kernel, kernel)
        weight = self._random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        bias = self._random.normal(0, 0.1, channels)
        return self.conv(x, weight, bias, pads=[kernel // 2] * 4, group=group)

    def ending(self, y: str) -> Graph:
        return self.graph.ending_at({"output": y})


def _models() -> dict[str, Graph]:
    """Between them, they have the operators of the usual classifiers and detectors."""
    b = _Net()
    x = b.add("Relu", b.layer_on("image", "stem", 16, 3))
    x = b.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], pads=[0] * 4)
    x = b.add("Relu", b.add("Add", b.layer_on(x, "residual", 16, 3), x))
    b.layer = "dense"
    weight = np.random.default_rng(1).normal(0, 0.03, (32, 16 * 8 * 8))
    residual = b.ending(b.linear(b.reshape(x, (1, 16 * 8 * 8)), weight))

    b = _Net()
    x = b.add("Clip", b.layer_on("image", "stem", 16, 3), min=0.0, max=6.0)
    x = b.layer_on(b.pad(x, [0, 0, 1, 1], 0.5), "depthwise", 16, 3, group=16)
    x = b.add("Mul", x, b.add("HardSigmoid", x, alpha=1 / 6, beta=0.5))
    gate = b.add("Sigmoid", b.layer_on(b.add("ReduceMean", x, axes=[2, 3]), "gate", 16))
    mobile = b.ending(b.layer_on(b.add("Mul", x, gate), "pointwise", 8))

    b = _Net()
    x = b.layer_on("image", "stem", 8, 3)
    x = b.add("Mul", x, b.add("Sigmoid", x))
    x = b.add("Concat", x, b.add("LeakyRelu", b.layer_on(x, "branch", 8, 3), alpha=0.1), axis=1)
    detector = b.ending(b.add("Softmax", b.layer_on(x, "head", 4), axis=1))
    return {"residual": residual, "mobile": mobile, "detector": detector}
