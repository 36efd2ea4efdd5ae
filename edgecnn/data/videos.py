"""A video's frames as calibration images."""

import logging
import os
import tempfile
import weakref
from functools import partial

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.core.errors import UsageError, option
from edgecnn.core.progress import track
from edgecnn.core.video import Damaged, Video
from edgecnn.data.samples import Sample

log = logging.getLogger(__name__)

_FEWEST, _MOST, _USUAL_BYTES = 100, 300, 1 << 30


class _Spill:
    """Frames wait in a file with no name, since seeking to each anew takes far longer."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, name: str, pixels: Array) -> Sample:
        start = self._file.tell()
        self._file.write(pixels.data)
        self._file.flush()
        return Sample(name, partial(self._read, start, pixels.nbytes, pixels.dtype, pixels.shape))

    def _read(self, start: int, size: int, kind: np.dtype, shape: tuple[int, ...]) -> Array:
        return np.frombuffer(os.pread(self._file.fileno(), size, start), kind).reshape(shape)


def read_video(video: Video) -> list[Sample]:
    """An even spread of its frames: of its key frames alone, if those are enough."""
    if video.live:
        raise UsageError(f"{option('calib')} needs a file. Record '{video.name}' first.")
    with video.opened() as (container, stream):
        size = 3 * stream.codec_context.width * stream.codec_context.height
        keys = [packet.is_keyframe for packet in container.demux(stream) if packet.size]
    most = min(max(_USUAL_BYTES // max(size, 1), _FEWEST), _MOST)
    every = sum(keys) < most
    total = len(keys) if every else sum(keys)
    chosen, spill, samples = {index * total // most for index in range(most)}, _Spill(), []
    shots = video.shots(lambda packet: every or packet.is_keyframe)
    try:
        for shot in track(shots, "Reading the video", total):
            if shot.number in chosen and not shot.damaged:
                samples.append(
                    spill.keep(f"{video.name} at {shot.time * 1.0:.2f} s", shot.pixels())
                )
    except Damaged as error:
        if not samples:
            raise
        log.warning("%s", error)
    log.info("Calibrating with %d of the video's %d frames.", len(samples), len(keys))
    return samples
