"""The onnx package's own evaluator."""

from ...core.errors import require
from ..engine import Engine, EngineInfo


class EvaluatorEngine(Engine):
    runtime, files, modules = "evaluator", ("graph.pb",), ("onnx",)

    def __init__(self, bundle, threads):
        super().__init__(bundle, threads)
        reference = require("onnx.reference", "export")
        self._evaluator = reference.ReferenceEvaluator(bundle.model_files[0].read_bytes())
        self.info = EngineInfo(self.runtime, "1", "CPU", "fp32", 1)

    def _run(self, stored):
        return self._evaluator.run(None, {self.bundle.manifest.input.name: stored[0]})


ENGINE = EvaluatorEngine
