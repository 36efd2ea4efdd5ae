"""Plain fp32 ONNX. Its `file` and `qdq` also serve the runtimes that read ONNX."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from edgecnn.backends.base import Backend, Written, plain_ends
from edgecnn.backends.onnx import file as onnx_file
from edgecnn.board.engines.onnxruntime import onnx_operators
from edgecnn.calibration.scheme import Plan
from edgecnn.graph.core import Graph
from edgecnn.graph.serialize import OnnxWriter
from edgecnn.passes import Pass
from edgecnn.passes.functions import expand_fused


class OnnxBackend(Backend):
    runtime = "onnxruntime"

    def passes(self) -> Sequence[Pass]:
        return [expand_fused]

    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        file = onnx_file.save(onnx_file.to_bytes(OnnxWriter(graph).write()), folder)
        return Written(*plain_ends(graph), onnx_operators(onnx.load(file)))


BACKEND = OnnxBackend
