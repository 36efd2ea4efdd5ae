"""Timing a whole frame: the C runner's preprocessing, an engine, and the postprocessing."""

from __future__ import annotations

import ctypes
import itertools
import math
import shutil
import subprocess
import sys
import time
from array import array
from pathlib import Path
from subprocess import PIPE, STDOUT

import numpy as np

from ..core.errors import EdgeCNNError
from .engine import Engine

_FRAMES = 4  # in turn, so that none stays in the nearest caches
_ANSWER_BYTES = 4  # bytes of answers for each pixel and each output value


def compile_runner(library: Path) -> None:
    """From the sources in its folder, unless it is there already."""
    if library.exists():
        return
    neon = sys.maxsize < 2**32 and " neon " in Path("/proc/cpuinfo").read_text()
    flags = ["-std=c99", "-O3", "-shared", "-fPIC", "-fvisibility=hidden", "-Iinclude"]
    if neon:
        flags += ["-march=armv7-a", "-mfpu=neon"]
    partial, sources = library.with_suffix(".partial"), sorted(library.parent.glob("source/*/*.c"))
    fault = "There is no C compiler"
    if shutil.which("cc"):
        command = ["cc", *flags, *map(str, sources), "-ldl", "-lm", "-o", str(partial)]
        done = subprocess.run(command, cwd=library.parent, stdout=PIPE, stderr=STDOUT)
        if not done.returncode:
            partial.replace(library)
            return
        fault = f"Compiling failed: {done.stdout.decode(errors='replace').strip()[-500:]}"
    raise EdgeCNNError(
        f"Timing whole frames needs edgecnn's C code on the board. {fault}. Run there: sudo apt "
        "install gcc libc6-dev"
    )


class _Frame(ctypes.Structure):
    _fields_ = (
        ("pixels", ctypes.c_void_p),
        ("width", ctypes.c_int32),
        ("height", ctypes.c_int32),
        ("stride", ctypes.c_size_t),
        ("format", ctypes.c_int32),
    )


class WholeFrame:
    """The frames are noise, which takes as long as any picture. The model and its head get the
    bundle's reference image, since their time depends on what is in it."""

    def __init__(
        self, engine: Engine, library: str, code: int, width: int, height: int, stride: int
    ) -> None:
        self._c, self._model = ctypes.CDLL(library), ctypes.c_void_p()
        self._c.edgecnn_model_error.restype = ctypes.c_char_p
        self._check(
            self._c.edgecnn_private_open(bytes(engine.bundle.path), ctypes.byref(self._model))
        )
        self._engine, self._stored = engine, engine.bundle.reference()[0]

        size = 2 * stride * (height + 1)  # enough for the planes of any format
        self._pixels = np.random.RandomState(0).randint(64, 128, (_FRAMES, size), np.uint8)
        frames = (_Frame(x.ctypes.data, width, height, stride, code) for x in self._pixels)
        self._frames = itertools.cycle([ctypes.byref(frame) for frame in frames])
        values = sum(math.prod(y.shape) for y in engine.bundle.manifest.outputs)
        self._answers = ctypes.create_string_buffer(_ANSWER_BYTES * (width * height + values))
        self._answers_size, self._parts = ctypes.c_size_t(len(self._answers)), array("d")

    def __call__(self) -> None:
        start = time.perf_counter()
        self._check(self._c.edgecnn_private_before(self._model, next(self._frames)))
        filled = time.perf_counter()
        self._engine.run(self._stored)
        ran = time.perf_counter()
        self._check(self._c.edgecnn_private_after(self._model, self._answers, self._answers_size))
        self._parts.extend((filled - start, ran - filled, time.perf_counter() - ran))

    def medians_ms(self) -> list[float]:
        """Before the model, in it and after it."""
        return list(np.median(np.reshape(self._parts, (-1, 3)), 0) * 1e3)

    def _check(self, status: int) -> None:
        if status:
            raise EdgeCNNError(self._c.edgecnn_model_error().decode(errors="replace"))
