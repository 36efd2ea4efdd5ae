"""HDR and wide-gamut frames in the colours of ordinary video, which models are trained on.

The curves are those of ITU-R BT.2100, and HDR's reference white is that of BT.2408.
"""

from functools import cache
from typing import Any

import numpy as np

from .arrays import Array

_PQ, _HLG, _BT2020, _UNSPECIFIED = 16, 18, 9, 2  # as ITU-T H.273 numbers them
_WHITE_NITS, _HLG_PEAK_NITS, _HLG_GAMMA, _SDR_GAMMA = 203, 1000, 1.2, 2.4
_KNEE = 0.8  # of white: what is brighter shares the rest of the range
_LUMINANCE = np.array((0.2627, 0.678, 0.0593), np.float32)
_TO_BT709 = np.array(
    ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)), np.float32
)
_BAND = 1 << 14  # pixels at a time, which stay in the cache


def needs_mapping(frame: Any) -> bool:
    return frame.color_trc in (_PQ, _HLG) or frame.color_primaries == _BT2020


def mapped(frame: Any) -> Array:
    """8-bit RGB from one of PyAV's frames."""
    signal = frame.to_ndarray(format="rgb48le")
    pixels, rows = np.empty(signal.shape, np.uint8), max(_BAND // frame.width, 1)
    for top in range(0, frame.height, rows):
        light = _light(frame.color_trc).take(signal[top : top + rows].reshape(-1, 3))
        if frame.color_trc == _HLG:  # its signal is the scene's light, and not the display's
            light *= ((light @ _LUMINANCE) ** (_HLG_GAMMA - 1))[:, None]
            light *= _HLG_PEAK_NITS / _WHITE_NITS
        if frame.color_primaries in (_BT2020, _UNSPECIFIED):
            light = light @ _TO_BT709.T
        if frame.color_trc in (_PQ, _HLG):
            light *= _roll_off(light)[:, None]
        codes = 255 * light.clip(0, 1) ** (1 / _SDR_GAMMA) + 0.5
        pixels[top : top + rows] = codes.reshape(-1, frame.width, 3)
    return pixels


def _roll_off(light: Array) -> Array:
    """One gain for a pixel's three channels, so that a highlight keeps its hue."""
    peak = np.maximum(np.maximum(light[:, 0], light[:, 1]), light[:, 2]).clip(_KNEE, None)
    over, room = peak - _KNEE, 1 - _KNEE
    return np.asarray((_KNEE + room * over / (over + room)) / peak)


@cache
def _light(transfer: int) -> Array:
    """Linear light for each 16-bit signal."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        light = ratio ** (1 / 0.1593017578125) * 10_000 / _WHITE_NITS
    elif transfer == _HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, upper)
    else:
        light = signal**_SDR_GAMMA
    return light.astype(np.float32)
