"""Writing pictures as an MP4 file, each at its own time."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .errors import EdgeCNNError, require

_TICK = Fraction(1, 60_000)  # MPEG-4 allows at most 65,535 in a second.
_LONGEST_GAP = int(3000 / _TICK)  # The formats limit how long a frame lasts, but not an outage.
# The first that PyAV has: its wheel for 32-bit ARM lacks libx264, and MPEG-4 is built into FFmpeg.
# Without B-frames, packets keep their order, and a changing rate its exact times.
_ENCODERS = {
    "libx264": {"preset": "veryfast", "crf": "20", "bf": "0"},
    "mpeg4": {"qmin": "3", "qmax": "3", "bf": "0"},
}
_BT601, _USUAL_RATE = 6, 30


@contextmanager
def recording(path: Path) -> Iterator[Callable[[Image.Image, Fraction, Fraction], None]]:
    """Gives a function that adds a picture, with its time and its pixels' aspect ratio. However
    the block ends, the file gets those so far."""
    av = require("av", "video")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with av.open(f"file:{partial}", "w", format="mp4") as container:
            encoder = _Encoder(container)
            try:
                yield encoder.add
            finally:
                if encoder.finish():
                    container.close()
                    partial.replace(path)
    except av.FFmpegError as error:
        raise EdgeCNNError(
            f"Cannot write '{path}': {error.strerror}. Check the folder and its free space."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


class _Encoder:
    def __init__(self, container: Any) -> None:
        self._container, self._last, self._gap = container, -1, int(1 / _TICK / _USUAL_RATE)
        self._stream: Any = None
        self._skipped = 0

    def add(self, image: Image.Image, time: Fraction, aspect: Fraction) -> None:
        av = require("av", "video")
        pixels = np.asarray(image)
        pixels = np.pad(pixels, ((0, image.height % 2), (0, image.width % 2), (0, 0)), "edge")
        if self._stream is None:
            name = next(name for name in _ENCODERS if name in av.codecs_available)
            self._stream = self._container.add_stream(name, _USUAL_RATE, dict(_ENCODERS[name]))
            codec = self._stream.codec_context
            codec.height, codec.width = pixels.shape[:2]
            codec.pix_fmt, codec.colorspace, codec.time_base = "yuv420p", _BT601, _TICK
            codec.sample_aspect_ratio = aspect
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        ticks = round(time / _TICK)
        self._skipped = max(self._skipped, ticks - self._last - _LONGEST_GAP)
        frame.pts, frame.time_base = max(ticks - self._skipped, self._last + 1), _TICK
        self._gap = self._gap if self._last < 0 else frame.pts - self._last
        self._last = frame.pts
        self._write(frame)

    def finish(self) -> bool:
        """False if there was no picture."""
        if self._stream is not None:
            self._write(None)
        return self._stream is not None

    def _write(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._gap  # which counts only for the last
            self._container.mux(packet)
