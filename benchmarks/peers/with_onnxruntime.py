"""ONNX Runtime, min/max with a scale per channel. Arguments: IMAGES OUTPUT MODEL.onnx"""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnxruntime.quantization import QuantType, quantize_static

images, output, source = sys.argv[1:]
feeds = ({"input": np.load(file)} for file in sorted(Path(images).iterdir()))
reader = SimpleNamespace(get_next=lambda: next(feeds, None))
quantize_static(source, output, reader, per_channel=True, activation_type=QuantType.QUInt8)
