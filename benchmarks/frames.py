"""From a camera's frame to a model's input, beside OpenCV with the same filter, on one thread.

    pip install -r benchmarks/requirements/processing.txt
    python benchmarks/frames.py

OpenCV gets its fastest form: it converts after the resize where it can, writes into buffers that it
keeps, and quantises with a table. Each cell is its time over ours, for int8 and then for float32.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nms import duration, race  # isort: skip  # first: it limits the threads

import cv2
import numpy as np
from rich.console import Console
from rich.table import Table

from edgecnn.board.spec import Preprocessing, Tensor
from edgecnn.core.arrays import Array
from edgecnn.runtime.frames import frame_of
from edgecnn.runtime.preprocess import Preprocessor

# Its rows for each of the picture's, any further axis, and OpenCV's conversion.
FORMATS = {
    "nv12": (1.5, (), cv2.COLOR_YUV2RGB_NV12),
    "i420": (1.5, (), cv2.COLOR_YUV2RGB_I420),
    "yuyv": (1, (2,), cv2.COLOR_YUV2RGB_YUYV),
    "bgr": (1, (3,), cv2.COLOR_BGR2RGB),
    "bgra": (1, (4,), cv2.COLOR_BGRA2RGB),
}
FILTERS = {
    "opencv-linear": cv2.INTER_LINEAR,
    "nearest": cv2.INTER_NEAREST_EXACT,
    "area": cv2.INTER_AREA,
}
RULES = (
    Preprocessing(640, 640, resize="letterbox"),
    Preprocessing(448, 448, resize="stretch"),
    Preprocessing(224, 224, resize="crop", crop_fraction=0.875),
)


def with_opencv(
    spec: Preprocessing, tensor: Tensor, name: str, frame: Array
) -> Callable[[], Array]:
    rows, _, conversion = FORMATS[name]
    side, aspect, yuv = spec.width, frame.shape[1] * rows / len(frame), "bgr" not in name
    sizes = {"letterbox": (side, round(side / aspect)), "crop": (int(256 * aspect), 256)}
    width, height = sizes.get(spec.resize, (side, side))
    left, top = round((width - side) / 2), round((height - side) / 2)
    table = tensor.encode(np.arange(256, dtype=np.float32).reshape(1, 1, 1, 256) / 255).ravel()
    kept: dict[str, Array] = {}

    def step(function: Callable[..., Array], *arguments: object, **options: object) -> Array:
        kept[function.__name__] = function(*arguments, dst=kept.get(function.__name__), **options)
        return kept[function.__name__]

    def call() -> Array:
        image = step(cv2.cvtColor, frame, conversion) if yuv else frame
        image = step(cv2.resize, image, (width, height), interpolation=FILTERS[spec.interpolation])
        image = image[max(top, 0) :, left:][:side, :side]
        image = image if yuv else step(cv2.cvtColor, image, conversion)
        if top < 0:
            border = {"borderType": cv2.BORDER_CONSTANT, "value": (114,) * 3}
            image = step(cv2.copyMakeBorder, image, -top, -top, 0, 0, **border)
        if tensor.scale:
            return step(cv2.LUT, image, table)[None]
        return cv2.dnn.blobFromImage(image, 1 / 255)

    return call


def times(
    spec: Preprocessing, int8: bool, name: str, size: tuple[int, int], seconds: float
) -> list[float]:
    rows, rest, _ = FORMATS[name]
    shape = (int(size[1] * rows), size[0], *rest)
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    tensor = Tensor("", spec.shape, *(("int8", True, 1 / 255, -128) if int8 else ()))
    make = Preprocessor(spec, tensor)
    calls = lambda: make(frame_of(frame, name)), with_opencv(spec, tensor, name, frame)
    ours, theirs = (tensor.decode(call()) for call in calls)
    assert np.mean(np.abs(ours - theirs) > 1.5 / 255) < 0.02  # nearest differs at exact ties
    return list(race({str(n): [call] for n, call in enumerate(calls)}, seconds).values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=0.1, help="per contender and cell")
    parser.add_argument("--filters", nargs="*", default=list(FILTERS))
    options = parser.parse_args()
    cv2.setNumThreads(1)
    headline = replace(RULES[0], interpolation="opencv-linear")
    ours, theirs = times(headline, True, "nv12", (1920, 1080), 10 * options.seconds)
    print(f"1080p NV12 to 640, int8: {duration(ours)} and {duration(theirs)}, {theirs / ours:.1f}×")

    table = Table("frame", "to", "filter", *FORMATS)
    for size in ((1920, 1080), (1280, 720)):
        for spec in (replace(rule, interpolation=f) for f in options.filters for rule in RULES):
            timed = partial(times, spec, size=size, seconds=options.seconds)
            pairs = ([timed(int8, name) for int8 in (True, False)] for name in FORMATS)
            cells = (", ".join(f"{b / a:.1f}" for a, b in pair) for pair in pairs)
            table.add_row(f"{size[1]}p", f"{spec.resize} {spec.width}", spec.interpolation, *cells)
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
