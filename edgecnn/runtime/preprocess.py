"""Pixels to the tensor that the source model takes."""

import numpy as np
from PIL import Image

from edgecnn.runtime.board.spec import Array, Preprocessing

_FILTERS = {"nearest": Image.Resampling.NEAREST, "bicubic": Image.Resampling.BICUBIC}


def preprocess(pixels: Array, spec: Preprocessing) -> Array:
    """An HWC RGB or HW grey uint8 array to float32 `[1, C, H, W]`."""
    image = Image.fromarray(pixels).convert("L" if spec.channels == 1 else "RGB")
    resample = _FILTERS.get(spec.interpolation, Image.Resampling.BILINEAR)
    if spec.resize == "crop":
        cover = max(
            int(spec.width / spec.crop_fraction) / image.width,
            int(spec.height / spec.crop_fraction) / image.height,
        )
        width, height = (int(side * cover + 1e-6) for side in image.size)
        left, top = round((width - spec.width) / 2), round((height - spec.height) / 2)
        image = image.resize((width, height), resample)
        image = image.crop((left, top, left + spec.width, top + spec.height))
    elif spec.resize == "letterbox":
        fit = min(spec.width / image.width, spec.height / image.height)
        width, height = (max(1, round(side * fit)) for side in image.size)
        canvas = Image.new(image.mode, (spec.width, spec.height), (spec.pad_value,) * spec.channels)
        corner = ((spec.width - width) // 2, (spec.height - height) // 2)
        canvas.paste(image.resize((width, height), resample), corner)
        image = canvas
    else:
        image = image.resize((spec.width, spec.height), resample)
    values = np.atleast_3d(np.asarray(image, np.float32))[..., :: -1 if spec.bgr else 1]
    values = (values * np.float32(spec.scale) - np.float32(spec.mean)) / np.float32(spec.std)
    return np.ascontiguousarray(values.transpose(2, 0, 1)[None])
