"""litert-torch and ai-edge-quantizer's full-int8 recipe. Arguments: IMAGES OUTPUT MODEL WEIGHTS"""

import sys
from pathlib import Path
from unittest.mock import MagicMock

import litert_torch
import numpy as np
import torch
from ai_edge_quantizer import Quantizer, recipe

from edgecnn.models import create

images, output, name, weights = sys.argv[1:]
files = sorted(Path(images).iterdir())
if name.startswith("timm:"):  # timm imports torchvision for its data loaders, which are not used
    for part in ("", ".datasets", ".ops.misc", ".transforms", ".transforms.functional"):
        sys.modules[f"torchvision{part}"] = MagicMock()


def read(file: Path) -> np.ndarray:
    return np.ascontiguousarray(np.load(file).transpose(0, 2, 3, 1))


class Feeds:
    """The quantiser goes through its data twice, and a list would count against its memory."""

    def __iter__(self):
        return ({"args_0": read(file)} for file in files)


model = litert_torch.to_channel_last_io(create(name, weights or None), args=[0]).eval()
litert_torch.convert(model, (torch.from_numpy(read(files[0])),)).export(f"{output}.float")
quantizer = Quantizer(f"{output}.float", recipe.static_wi8_ai8())
ranges = quantizer.calibrate({"serving_default": Feeds()})
quantizer.quantize(ranges).export_model(output, overwrite=True)
