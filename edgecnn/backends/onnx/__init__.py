"""Plain fp32 ONNX."""

from pathlib import Path

import onnx

from edgecnn.backends.base import Plan, Writer, Written, float_ends
from edgecnn.backends.onnx import file as onnx_file
from edgecnn.graph.core import Graph
from edgecnn.graph.serialize import OnnxWriter


class OnnxRuntimeWriter(Writer):
    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        file = onnx_file.save(onnx_file.to_bytes(OnnxWriter(graph).write()), folder)
        return Written(*float_ends(graph), onnx_file.operators(onnx.load(file)))
