"""Decoding a video file, a camera or a stream, through PyAV."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Array
from .errors import EdgeCNNError, require
from .files import existing

_CONTAINERS = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".ogv", ".mpg")
_STREAMS = (".mpeg", ".ts", ".mts", ".m2ts", ".flv", ".nut", ".y4m", ".mjpeg", ".mjpg")
SUFFIXES = (*_CONTAINERS, *_STREAMS, ".h264", ".264", ".h265", ".265", ".hevc")
_NETWORK_S = 15
_SLACK_S = 0.1  # between the length that a file states and its last frame's end


class Damaged(EdgeCNNError):
    """Raised only after every frame that could be read."""


@dataclass(frozen=True)
class Shot:
    """`frame` is PyAV's, and `time` is in seconds from the first."""

    number: int
    time: Fraction
    frame: Any

    @property
    def turn(self) -> tuple[bool, int, int]:
        """How a player shows it: whether rows become columns, and then each axis's direction."""
        matrix = self.frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, "i4")[:5]
        across = abs(int(b)) > abs(int(a))
        down, right = (b, c) if across else (d, a)
        return across, -1 if down < 0 else 1, -1 if right < 0 else 1

    def pixels(self) -> Array:
        """As `read_image` gives a picture."""
        grey = {"gray": "gray", "gray16le": "gray16le", "gray16be": "gray16le"}
        pixels = self.frame.to_ndarray(format=grey.get(self.frame.format.name, "rgb24"))
        across, down, right = self.turn
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if across else pixels)[::down, ::right])


@dataclass(frozen=True)
class Video:
    """`address` is FFmpeg's. A `live` one goes on whether or not its frames are read."""

    name: str
    address: str
    live: bool
    format: str | None = None

    @staticmethod
    def named(name: str) -> "Video | None":
        """None for anything else, such as an image."""
        if name == "-":
            return Video(name, "pipe:0", live=True)
        path = Path(name).expanduser()
        if re.match(r"[a-z]+://", name) and not path.exists():
            public = re.sub(r"//[^/]*@", "//", name, count=1)  # without a camera's password
            stored = name.startswith("http") and name.partition("?")[0].endswith(_CONTAINERS)
            return Video(public, name, live=not stored)
        if name.isdecimal() and not path.exists():
            path = Path(f"/dev/video{name}")
        if re.fullmatch(r"/dev/video\d+", str(path.resolve())):
            return Video(str(path), str(existing(path, "camera")), live=True, format="v4l2")
        pipe = path.is_fifo() and not path.suffix and not name.startswith(("/dev/", "/proc/"))
        if pipe or (path.suffix.lower() in SUFFIXES and not path.is_dir()):
            return Video(name, f"file:{existing(path, 'video')}", live=not path.is_file())
        return None

    @contextmanager
    def opened(self) -> Iterator[tuple[Any, Any]]:
        """Its container, and the stream with its pictures."""
        av, timeout = require("av", "video"), _NETWORK_S if "://" in self.address else None
        try:
            with av.open(
                self.address, format=self.format, metadata_errors="ignore", timeout=timeout
            ) as container:
                if (stream := container.streams.best("video")) is None:
                    raise EdgeCNNError(f"'{self.name}' holds no video. Give a file that does.")
                yield container, stream
        except av.FFmpegError as error:
            advice = (
                "Check that it is on, and that no other program is using it."
                if self.live
                else "If it was cut off, copy it again: an MP4 often has its index at the end."
            )
            raise EdgeCNNError(f"Cannot read '{self.name}': {error.strerror}. {advice}") from error

    def shots(self, wanted: Callable[[Any], bool] = lambda packet: True) -> Iterator[Shot]:
        """In the order of showing. Only the `wanted` packets are decoded."""
        with self.opened() as (container, stream):
            if not self.live:  # where the frames that the threads hold back would be a delay
                stream.thread_type = "AUTO"
            number, start, time, faults = 0, None, Fraction(0), list[str]()
            for frame in _frames(container, stream, wanted, faults):
                if frame.pts is None or frame.time_base is None:
                    time += bool(number) / Fraction(stream.guessed_rate or 25)
                else:
                    start = frame.pts * frame.time_base if start is None else start
                    time = frame.pts * frame.time_base - start
                yield Shot(number, time, frame)
                number += 1
        if not number:
            raise EdgeCNNError(f"'{self.name}' has no frame that can be read. Record it again.")
        if faults and not self.live:
            raise Damaged(
                f"'{self.name}' is cut off or damaged: {faults[0]}. {number} of its frames could "
                "be read. Copy it again for the rest."
            )


def _frames(
    container: Any, stream: Any, wanted: Callable[[Any], bool], faults: list[str]
) -> Iterator[Any]:
    """Goes on after a packet that cannot be decoded, as a player does."""
    av, end, longest = require("av", "video"), 0.0, 0.0

    def decoded(packet: Any) -> Any:
        try:
            return stream.codec_context.decode(packet)
        except av.InvalidDataError:
            faults[:] = ["a frame cannot be decoded"]
            return ()

    try:
        for packet in (packet for packet in container.demux() if packet.size):
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                now = float((stamp + (packet.duration or 0)) * packet.time_base)
                end, longest = max(end, now), max(longest, now - end if end else 0)
            if packet.stream is stream and wanted(packet):
                faults[:] = faults or ["a frame is incomplete"] * packet.is_corrupt
                yield from decoded(packet)
    except av.InvalidDataError:
        faults[:] = [f"it cannot be read after {end:.1f} s"]
    for frame in decoded(None):
        frame.time_base = stream.time_base
        yield frame
    if end and end + longest + _SLACK_S < (stated := (container.duration or 0) / av.time_base):
        faults[:] = [f"it ends after {end:.1f} s of {stated:.1f} s"]
