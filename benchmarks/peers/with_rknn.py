"""Rockchip's own quantiser, and its simulator's outputs.

Arguments: CALIBRATION TESTS OUTPUT MODEL.onnx ALGORITHM. The first two are folders of arrays.
"""

import sys
from pathlib import Path

import numpy as np
from rknn.api import RKNN

calibration, tests, output, source, algorithm = sys.argv[1:]
Path("images.txt").write_text("".join(f"{file}\n" for file in sorted(Path(calibration).iterdir())))
rknn = RKNN(verbose=True)
without = ["fuse_pad_into_avgpool"]  # which fails on FastestDet
rknn.config(target_platform="rk3588", quantized_algorithm=algorithm, disable_rules=without)
if rknn.load_onnx(source) or rknn.build(dataset="images.txt") or rknn.init_runtime():
    sys.exit(1)
files = sorted(Path(tests).iterdir(), key=lambda file: int(file.stem))
runs = [rknn.inference([np.load(file)], data_format="nchw") for file in files]
np.savez(output, *map(np.stack, zip(*runs)))  # noqa: B905
