"""Runs in the toolkit's own Python: compiles a graph, and then simulates it for its parent.

The argument is JSON. One byte says that it is ready. It then reads each run's inputs as bytes, and
writes the outputs as float32. What the toolkit prints goes to a file of its own, since its errors
would land in the middle of those lines.
"""

import ctypes
import importlib
import json
import os
import sys

import numpy as np


def main() -> None:
    job, replies = json.loads(sys.argv[1]), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(job["printed"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    rknn = importlib.import_module("rknn.api").RKNN(verbose=True)  # for its table of layers
    if (
        rknn.config(**job["config"])
        or rknn.load_onnx(job["source"])
        or rknn.build(do_quantization=False)
        or rknn.export_rknn(job["result"])
        or rknn.init_runtime()
    ):
        sys.exit(1)
    sys.stdout.flush()
    ctypes.CDLL(None).fflush(None)
    replies.write(b"\n")
    while True:
        replies.flush()
        inputs = [np.empty(shape, dtype) for shape, dtype in job["inputs"]]
        if not all(sys.stdin.buffer.readinto(x.data) for x in inputs):  # type: ignore[union-attr]
            return
        outputs = [np.asarray(y, np.float32) for y in rknn.inference(inputs)]
        if [y.size for y in outputs] != job["outputs"]:
            sys.exit(f"E The outputs have the shapes {[y.shape for y in outputs]}.")
        replies.writelines(y.tobytes() for y in outputs)


if __name__ == "__main__":
    main()
