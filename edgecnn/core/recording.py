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

_TICK = Fraction(1, 90_000)
_BT601, _USUAL_RATE = 6, 30


@contextmanager
def recording(path: Path) -> Iterator[Callable[[Image.Image, Fraction], None]]:
    """Gives a function that adds a picture. However the block ends, the file gets those so far."""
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

    def add(self, image: Image.Image, time: Fraction) -> None:
        pixels = np.asarray(image)
        pixels = np.pad(pixels, ((0, image.height % 2), (0, image.width % 2), (0, 0)), "edge")
        if self._stream is None:
            # Without B-frames, packets keep their order, and a changing rate its exact times.
            settings = {"preset": "veryfast", "crf": "20", "bf": "0"}
            self._stream = self._container.add_stream("h264", _USUAL_RATE, settings)
            codec = self._stream.codec_context
            codec.height, codec.width = pixels.shape[:2]
            codec.pix_fmt, codec.colorspace, codec.time_base = "yuv420p", _BT601, _TICK
        frame = require("av", "video").VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts, frame.time_base = max(round(time / _TICK), self._last + 1), _TICK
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
