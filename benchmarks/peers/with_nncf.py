"""NNCF with its defaults, or with a preset. Arguments: IMAGES OUTPUT MODEL.onnx [PRESET]"""

import sys
from pathlib import Path

import nncf
import numpy as np
import openvino

images, output, source, *named = sys.argv[1:]
dataset = nncf.Dataset(sorted(Path(images).iterdir()), np.load)
preset = nncf.QuantizationPreset(*named) if named else None
model = nncf.quantize(openvino.convert_model(source), dataset, preset=preset)
openvino.save_model(model, output, False)
