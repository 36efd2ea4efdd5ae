"""A stand-in for rknn-toolkit-lite2 and its NPU. It proves our calls, and nothing of the compiler.

It runs the model.onnx of the received bundle that has this very model.rknn. As the real one does,
it reports a failure by its result, and gives outputs of four axes where the graph has fewer.
"""

import os
from pathlib import Path

import onnxruntime


class RKNNLite:
    def load_rknn(self, path):
        content = Path(path).read_bytes()
        folders = (Path.home(), Path(os.environ["TMPDIR"]))
        files = (file for folder in folders for file in folder.rglob("model.rknn"))
        self._graph = next(x for x in files if x.read_bytes() == content).with_suffix(".onnx")
        return 0 if content.startswith(b"RKNN") else -1

    def init_runtime(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        self._session = onnxruntime.InferenceSession(self._graph, options)
        return -1 if (Path.home() / "other-chip").exists() else 0

    def inference(self, inputs):
        names = (x.name for x in self._session.get_inputs())
        outputs = self._session.run(None, dict(zip(names, inputs, strict=True)))
        return [y.reshape(*y.shape, *[1] * (4 - y.ndim)) for y in outputs]

    def release(self):
        pass
