"""`edgecnn run` on a video or a camera."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from edgecnn.cli.terminal import Terminal
from edgecnn.core.arrays import Array
from edgecnn.core.prefetch import prefetched
from edgecnn.core.progress import stage
from edgecnn.core.recording import recording
from edgecnn.core.video import Shot, Video
from edgecnn.runtime.answers import Limits
from edgecnn.runtime.draw import Canvas
from edgecnn.runtime.frames import Frame, planes_of
from edgecnn.runtime.model import Model

log = logging.getLogger(__name__)


def watch(
    terminal: Terminal, model: Model, video: Video, limits: Limits, drawing: Path | None
) -> bool:
    """Prints a line for each frame, or draws them. Says whether Ctrl-C ended it."""
    head, outputs = model._head, model._manifest.output_map
    done = seen = 0
    with _interruptible() as stop, ExitStack() as stack:
        ready = (_ready(shot, bool(drawing)) for shot in video.shots_until(stop))
        if drawing:
            record = stack.enter_context(recording(drawing))
            stack.enter_context(stage(f"Drawing {video.name}"))
        for shot, given, pixels in stack.enter_context(
            closing(prefetched(ready, video.live, stop))
        ):
            if not done:
                start = time.perf_counter()
            answers = model._see(given, limits)
            if terminal.as_json or not drawing:
                where = {
                    "video": video.name,
                    "frame": shot.number,
                    "time": round(shot.time * 1.0, 6),
                }
                if shot.damaged:
                    where["damaged"] = True
                terminal.line(where | {head.key: head.as_json(answers, outputs)})
            if pixels is not None:
                head.draw(canvas := Canvas(pixels), answers)
                record(canvas.image, shot.time, shot.shown_aspect)
            done, seen = done + 1, shot.number + 1
    if done:
        rate = done / (time.perf_counter() - start)
        dropped = f" It dropped {seen - done} to keep up." if seen > done else ""
        drawn = f" Drawn in {drawing}" if drawing else ""
        log.info("%s: %d frames, at %.1f a second.%s%s", video.name, done, rate, dropped, drawn)
    return stop.is_set()


def _ready(shot: Shot, drawn: bool) -> tuple[Shot, Frame | Array, Array | None]:
    """With what the model is given, and the pixels to draw on."""
    if planes := planes_of(shot):
        return shot, planes, shot.pixels() if drawn else None
    pixels = shot.pixels()
    return shot, pixels, pixels if drawn else None


@contextmanager
def _interruptible() -> Iterator[threading.Event]:
    """Ctrl-C waits for the end of a frame, so that no line and no file is left half written."""
    stop, earlier = threading.Event(), signal.getsignal(signal.SIGINT)

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, earlier)  # a second one does not wait
        stop.set()

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, earlier)
