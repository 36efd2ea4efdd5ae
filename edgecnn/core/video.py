"""Decoding a video file, a camera or a stream, through PyAV."""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from .arrays import Array
from .decoding import Decoder, ErrorLog
from .errors import EdgeCNNError, require
from .files import existing
from .images import Orientation
from .tone_mapping import mapped, needs_mapping

log = logging.getLogger(__name__)

_CONTAINERS = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".ogv", ".mpg")
_STREAMS = (".mpeg", ".ts", ".mts", ".m2ts", ".flv", ".nut", ".y4m", ".mjpeg", ".mjpg")
SUFFIXES = (*_CONTAINERS, *_STREAMS, ".h264", ".264", ".h265", ".265", ".hevc")
_PATIENCE_S = 15  # with a network or a camera that sends nothing
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 4  # before a camera is opened again


class Damaged(EdgeCNNError):
    """Raised only after every frame that could be read."""


@dataclass(frozen=True)
class Shot:
    """`frame` is PyAV's, and `time` is in seconds from the first. `aspect` is a pixel's width over
    its height, as stored. A `damaged` frame may be garbled. A `recorded` one is from a source
    that states its length, and so has an end."""

    number: int
    time: Fraction
    frame: Any
    aspect: Fraction = Fraction(1)
    damaged: bool = False
    recorded: bool = False

    @property
    def turn(self) -> Orientation:
        """How a player shows it."""
        matrix = self.frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, "i4")[:5]
        across = abs(int(b)) > abs(int(a))
        down, right = (b, c) if across else (d, a)
        return Orientation(across, -1 if down < 0 else 1, -1 if right < 0 else 1)

    @property
    def shown_aspect(self) -> Fraction:
        return 1 / self.aspect if self.turn.across else self.aspect

    def pixels(self) -> Array:
        """As `read_image` gives a picture."""
        if needs_mapping(self.frame):
            return self.turn.pixels(mapped(self.frame))
        grey = {"gray": "gray", "gray16le": "gray16le", "gray16be": "gray16le"}
        form = grey.get(self.frame.format.name, "rgb24")
        return self.turn.pixels(self.frame.to_ndarray(format=form))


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

    @property
    def _patience_s(self) -> float | None:
        """A file or a pipe is waited for."""
        return None if self.address.startswith(("file:", "pipe:")) else _PATIENCE_S

    @contextmanager
    def opened(self) -> Iterator[tuple[Any, Any]]:
        """Its container, and the stream with its pictures."""
        av, options = require("av", "video"), {}
        if self.address.startswith("rtsp"):  # UDP often does not arrive, as in a container.
            options["rtsp_flags"] = "prefer_tcp"
        if self.format == "v4l2":  # No timeout would end a read that blocks.
            options["fflags"] = f"+{av.container.Flags.non_block.value}"
        try:
            with av.open(
                self.address,
                format=self.format,
                container_options=options,
                metadata_errors="ignore",
                timeout=self._patience_s,
            ) as container:
                if (stream := container.streams.best("video")) is None:
                    raise EdgeCNNError(f"'{self.name}' holds no video. Give a file that does.")
                if stream.codec_context is None:
                    raise EdgeCNNError(f"'{self.name}' has an unknown codec. Save it as H.264.")
                yield container, stream
        except av.FFmpegError as error:
            cause = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
            advice = (
                "Check that it is on, and that no other program is using it."
                if self.live
                else "If it was cut off, copy it again: an MP4 often has its index at the end."
            )
            raise EdgeCNNError(f"Cannot read '{self.name}': {cause}. {advice}") from error

    def shots(self, wanted: Callable[[Any], bool] = lambda packet: True) -> Iterator[Shot]:
        """In the order of showing. Only the `wanted` packets are decoded."""
        errors, number, start, time = ErrorLog(), 0, None, Fraction(0)
        with nullcontext() if self.live else errors.kept(), self.opened() as (container, stream):
            if not self.live:  # where the frames that the threads hold back would be a delay
                stream.thread_type = "AUTO"
            decoder, aspect = Decoder(container, stream, errors), stream.sample_aspect_ratio
            recorded = bool(container.duration) or (
                self.address[:4] == "http" and container.size > 0
            )
            with closing(decoder.frames(wanted, self._patience_s if self.live else None)) as frames:
                for frame, damaged in frames:
                    time += bool(number) / Fraction(stream.guessed_rate or 25)
                    if frame.pts is not None:  # A raw stream has none, nor has RTSP's first frame.
                        start = frame.pts * frame.time_base - time if start is None else start
                        time = frame.pts * frame.time_base - start
                    yield Shot(number, time, frame, aspect or Fraction(1), damaged, recorded)
                    number += 1
        if not number:
            raise EdgeCNNError(f"'{self.name}' has no frame that can be read. Record it again.")
        if decoder.fault and not self.live:
            raise Damaged(
                f"'{self.name}' is cut off or damaged: {decoder.fault}. {number} of its frames "
                "could be read. Copy it again for the rest."
            )

    def shots_until(self, stop: threading.Event) -> Iterator[Shot]:
        """A camera that has given a frame is opened again whenever it drops or stalls. The numbers
        go on, and the time includes the outage."""
        if not self.live or self._patience_s is None:
            yield from self.shots()
            return
        last: Shot | None = None
        heard, pause = 0.0, _FIRST_PAUSE_S
        while not stop.is_set():
            before, start = last, Fraction(0)
            try:
                for shot in self.shots():
                    if before and last is before:
                        log.warning("'%s' is back.", self.name)
                        start = before.time + Fraction(monotonic() - heard)
                    number = last.number + 1 if last else 0
                    last, heard = replace(shot, number=number, time=start + shot.time), monotonic()
                    yield last
            except EdgeCNNError:
                if last is None or last.recorded:
                    raise
            if last and last.recorded:
                return
            if last is not before:
                log.warning("'%s' has dropped or stalled. Opening it again.", self.name)
                pause = _FIRST_PAUSE_S
            stop.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)
