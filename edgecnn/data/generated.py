"""Pictures with the statistics of photographs, for when the user has none.

They follow the dead-leaves model: opaque shapes whose sizes obey a power law pile up until they
fill the frame, which gives the edges and the 1/f spectrum of natural scenes.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from edgecnn.core.arrays import Array


def generated_image(seed: int, height: int, width: int) -> Array:
    """RGB pixels. The same seed gives the same picture."""
    rng = np.random.default_rng(seed)
    palette = _palette(rng)
    canvas = Image.new("RGB", (width, height), tuple(palette[0].astype(int)))
    draw, side = ImageDraw.Draw(canvas), max(height, width)
    count = min(int(rng.uniform(50, 900)), height * width // 16 + 1)
    radii = np.sort(max(side * rng.uniform(0.004, 0.04), 1) / np.sqrt(rng.uniform(1e-4, 1, count)))
    extents = radii[::-1, None, None].clip(max=side / 2) * rng.uniform(0.2, 1.6, (count, 1, 2))
    angles = np.sort(rng.uniform(0, 2 * np.pi, (count, 24)))
    centres = rng.uniform(0, 1, (count, 1, 2)) * (width, height)
    outlines = centres + np.stack([np.cos(angles), np.sin(angles)], 2) * extents
    colours = rng.choice(palette, count) * rng.uniform(0.6, 1.3, (count, 1))
    colours = rng.normal(colours, 6).clip(0, 255).astype(int).tolist()
    for outline, colour, step in zip(
        outlines, colours, rng.choice([8, 6, 4, 1], count), strict=True
    ):
        draw.polygon(outline[::step].ravel().tolist(), tuple(colour))
    pixels = np.asarray(canvas.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.2))), np.float32)
    pixels *= 1 + _noise(rng, height, width, 2) * rng.uniform(0.05, 0.3)  # lighting
    pixels += _noise(rng, height, width, rng.uniform(0.4, 1.2)) * rng.uniform(2, 25)  # texture
    return np.asarray(pixels.clip(0, 255), np.uint8)


def _palette(rng: np.random.Generator) -> Array:
    """A few colours that differ more in brightness than in hue, as a scene's do."""
    count = rng.integers(3, 10)
    brightness = rng.normal(rng.uniform(80, 160), rng.uniform(35, 80), (count, 1))
    return np.asarray((brightness + rng.normal(0, rng.uniform(8, 45), (count, 3))).clip(0, 255))


def _noise(rng: np.random.Generator, height: int, width: int, slope: float) -> Array:
    """Unit-variance noise whose amplitude falls as frequency to the power `slope`."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(width), np.fft.fftfreq(height)))
    frequency[0, 0] = np.inf
    spectrum = np.fft.rfft2(rng.normal(size=(height, width))) / frequency**slope
    noise = np.fft.irfft2(spectrum, (height, width))
    return np.asarray(noise / (noise.std() + 1e-9), np.float32)[..., None]
