"""The frames that `bench` times a whole answer for, and the C code that a machine needs for it."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from edgecnn.benchmark.results import Frames
from edgecnn.core import progress
from edgecnn.core.errors import UsageError, option, unknown
from edgecnn.remote.board import LONG_S, Board
from edgecnn.runtime.sdk import LIBRARIES, SDK
from edgecnn.runtime.structs import Format

# For each format, the bytes of a pixel in its first plane.
_STEPS = {"nv12": 1, "i420": 1, "yuyv": 2, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
_STEPS |= {"rgb565": 2, "grey": 1, "grey16": 2, "grey_float": 4}
_LARGEST_SIDE = 8192
_LIBRARY = "libedgecnn_model.so"


@dataclass(frozen=True)
class Camera:
    format: str
    width: int
    height: int

    @staticmethod
    def parse(text: str) -> "Camera":
        found = re.fullmatch(r"(\w+):(\d{1,9})[x×](\d{1,9})", text.strip().lower())
        if not found or not all(0 < int(side) <= _LARGEST_SIDE for side in found.groups()[1:]):
            raise UsageError(
                f"{option('frames')} needs a format and a size of up to {_LARGEST_SIDE} a side, "
                f"such as nv12:1920x1080, not '{text}'."
            )
        name = found[1].replace("gray", "grey")
        if name not in _STEPS:
            raise unknown("frame format", name, _STEPS)
        return Camera(name, int(found[2]), int(found[3]))

    def result(self, parts_ms: list[float], mean_ms: float) -> Frames:
        before, model, after = parts_ms
        return Frames(self.format, self.width, self.height, before, model, after, 1e3 / mean_ms)

    def for_worker(self, library: str) -> dict[str, object]:
        stride = (self.width + self.width % 2) * _STEPS[self.format]
        size = {"width": self.width, "height": self.height, "stride": stride}
        return {"library": library, "code": Format[self.format.upper()].value, **size}


def runner_on(board: Board) -> str:
    """Our C library's path on the machine. A board compiles it, the first time."""
    if board.host.name is None:
        return str(LIBRARIES / _LIBRARY)
    files = (file for part in ("include", "source") for file in (SDK / part).rglob("*.[ch]"))
    names = [file.relative_to(SDK).as_posix() for file in files]
    folder = board.send(SDK, names, "edgecnn's C code", keep=True)
    library = str(PurePosixPath(folder, _LIBRARY))
    with board.worker(), progress.stage(board.label("Compiling")):
        board.work("compiling", LONG_S, op="compile", library=library)
    return library
