"""NNCF with its defaults. Arguments: IMAGES OUTPUT MODEL.onnx"""

import sys
from pathlib import Path

import nncf
import numpy as np
import openvino

images, output, source = sys.argv[1:]
dataset = nncf.Dataset(sorted(Path(images).iterdir()), np.load)
openvino.save_model(nncf.quantize(openvino.convert_model(source), dataset), output, False)
