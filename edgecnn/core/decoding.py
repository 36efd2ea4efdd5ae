"""One stream's frames, and the signs of damage, most of which FFmpeg conceals."""

import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .errors import require

_SLACK_S = 0.1  # between the length that a file states and its last frame's end
_POLL_S = 0.002
_MOST_HELD = 20  # frames in a decoder: one for each of up to 16 threads, and a few to reorder
_HOLE = bytes(256)
_TS_PACKETS = (188, 192, 204)
# These report damage in the log alone. The others also log errors for files that are whole.
_LOGGING_DEMUXERS, _LOGGING_DECODERS = ("matroska,webm", "nut"), ("hevc", "mjpeg")
_HARMLESS = re.compile(r"\b(APP|SEI)\b")  # metadata, which many cameras get wrong


class ErrorLog:
    """What FFmpeg logs as errors while this is `kept`."""

    def __init__(self) -> None:
        self._log = require("av", "video").logging
        self._seen = self._log.get_last_error()[0]

    @contextmanager
    def kept(self) -> Iterator[None]:
        earlier = self._log.get_level()
        self._log.set_level(self._log.PANIC if earlier is None else earlier)
        try:
            yield
        finally:
            self._log.set_level(earlier)

    def news(self) -> tuple[str, str]:
        """The source and the text of the last error, if there was one since the last call."""
        earlier, (self._seen, last) = self._seen, self._log.get_last_error()
        return (last[1], last[2]) if self._seen > earlier else ("", "")


class Decoder:
    """Goes on after damage. `fault` then says what it was."""

    def __init__(self, container: Any, stream: Any, log: ErrorLog) -> None:
        self._container, self._stream, self._log = container, stream, log
        self._av = require("av", "video")
        self.fault = ""
        self._sent = self._given = 0  # packets and frames
        self._doubted: int | None = None  # A key frame from this one on is whole again.

    def frames(
        self, wanted: Callable[[Any], bool], patience_s: float | None
    ) -> Generator[tuple[Any, bool], None, None]:
        """Each with whether it may be garbled. Ends if no picture comes for `patience_s`."""
        try:
            for packet in self._packets(patience_s):
                if wanted(packet):
                    self._sent += 1
                    if packet.is_corrupt or self._has_a_hole(packet):
                        self._doubt("a frame is incomplete")
                    yield from self._decoded(packet)
            yield from self._decoded(None)
        finally:  # A thread that is still decoding may log, and closing would then wait for ever.
            with suppress(self._av.FFmpegError):
                self._stream.codec_context.decode(None)

    def _packets(self, patience_s: float | None) -> Iterator[Any]:
        end, longest, heard, last = 0.0, 0.0, time.monotonic(), None
        self._read_log(decoding=False)
        try:
            for packet in self._demuxed():
                self._read_log()
                if packet is not None and packet.size:
                    if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                        now = float((stamp + (packet.duration or 0)) * packet.time_base)
                        end, longest = max(end, now), max(longest, now - end if end else 0)
                    if packet.stream is self._stream:
                        yield (last := packet)
                        heard = time.monotonic()
                if patience_s and time.monotonic() > heard + patience_s:
                    return
        except self._av.InvalidDataError:
            self.fault = f"it cannot be read after {end:.1f} s"
        stated = (self._container.duration or 0) / self._av.time_base
        if end and end + longest + _SLACK_S < stated:
            self.fault = f"it ends after {end:.1f} s of {stated:.1f} s"
        elif last is not None and self._ends_in_a_packet(last):
            self._doubt("its last frame is incomplete")

    def _has_a_hole(self, packet: Any) -> bool:
        """Lost sectors read as zeros, which H.264 and H.265 allow only as padding between units.
        Their decoders often take a hole for the end of a picture."""
        if self._stream.codec_context.name not in ("h264", "hevc"):
            return False
        return bytes(packet).partition(_HOLE)[2].lstrip(b"\0")[:1] not in (b"", b"\1")

    def _demuxed(self) -> Iterator[Any]:
        """None while a device that does not block has no frame yet."""
        while True:
            try:
                yield from self._container.demux()
                return
            except self._av.BlockingIOError:
                time.sleep(_POLL_S)
                yield None

    def _ends_in_a_packet(self, last: Any) -> bool:
        """For formats that state no length, and whose demuxer drops a part without a word."""
        name = self._container.format.name
        if name not in ("mpegts", "yuv4mpegpipe") or (size := self._container.size) <= 0:
            return False
        if name == "mpegts":
            return all(size % length for length in _TS_PACKETS)
        return bool(last.pos + last.size < size)

    def _decoded(self, packet: Any) -> Iterator[tuple[Any, bool]]:
        try:
            frames = self._stream.codec_context.decode(packet)
        except self._av.FFmpegError:
            frames = []
            self._doubt("a frame cannot be decoded")
        self._read_log()
        for frame in frames:
            frame.time_base = self._stream.time_base
            self._given += 1
            if frame.is_corrupt:
                self._doubt("a frame is garbled", max(self._given, self._doubted or 0))
            elif frame.key_frame and self._given > (self._doubted or 0):
                self._doubted = None
            yield frame, self._doubted is not None

    def _read_log(self, decoding: bool = True) -> None:
        source, text = self._log.news()
        if source in _LOGGING_DEMUXERS:
            self.fault = self.fault or "a part of it cannot be read"
        garbled = source in _LOGGING_DECODERS or text.startswith("error while decoding")
        if decoding and garbled and not _HARMLESS.search(text):
            self._doubt("a frame is garbled")

    def _doubt(self, fault: str, until: int | None = None) -> None:
        """Without `until`, it could be any frame that the decoder still holds. Those are few, but
        packets that gave no frame would add up."""
        held = min(self._sent - self._given, _MOST_HELD)
        self.fault, self._doubted = self.fault or fault, until or self._given + held
