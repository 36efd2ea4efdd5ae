"""A picture with a model's answers on it."""

import colorsys
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from edgecnn.core.arrays import Array
from edgecnn.runtime.decode import Detection, Prediction

_GOLDEN = 0.618034  # steps of this size keep the hues of neighbouring classes far apart


def draw(pixels: Array, answers: Sequence[Prediction | Detection]) -> Image.Image:
    """Each detection gets its box and name, the best on top. Predictions are listed in a corner."""
    image = Image.fromarray(pixels).convert("RGB")
    canvas = ImageDraw.Draw(image)
    stroke = max(2, round(max(image.size) / 400))
    font = ImageFont.load_default(6 * stroke)
    line = 8 * stroke

    for answer in reversed(answers):
        if isinstance(answer, Detection):
            x1, y1, x2, y2 = answer.box
            corners = (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
            canvas.rectangle(corners, outline=_colour(answer.index), width=stroke)
    for rank, answer in reversed(list(enumerate(answers))):
        text = " ".join([*answer.label.split(), f"{answer.score:.2f}"])
        width = canvas.textlength(text, font) + 2 * stroke
        left, top = 0.0, float(rank * line)
        if isinstance(answer, Detection):
            left = max(0, min(answer.box[0], image.width - width))
            top = max(0, answer.box[1] - line)
        canvas.rectangle((left, top, left + width, top + line), _colour(answer.index))
        canvas.text((left + stroke, top), text, "black", font)
    return image


def _colour(index: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(index * _GOLDEN % 1, 0.65, 1))
