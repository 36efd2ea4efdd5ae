"""TFLite Micro's own interpreter, built for this machine. It shows results, and never speed."""

from __future__ import annotations

import shlex
from typing import Any, Iterator, Sequence

import numpy as np

from ...core.arrays import Array
from ...core.errors import require
from ...core.sizes import kibibytes
from ..bundle import Bundle
from ..engine import Engine, EngineInfo
from ..manifest import Manifest
from ..spec import Precision, Tensor

_SPARE_ARENA = 64 << 20  # for a file that an NPU's compiler has yet to shrink


class MicroEngine(Engine):
    runtime, files, modules, extra = "tflite-micro", ("model.tflite",), ("tflite_micro",), "micro"
    more_files = ("model_data.c", "resolver.h", "example.cc", "model_vela.tflite")
    precisions, firmware = (Precision.INT8,), True

    @classmethod
    def facts(cls, manifest: Manifest) -> Iterator[tuple[str, str]]:
        if manifest.arena_bytes and manifest.flash_bytes:
            line = kibibytes(manifest.arena_bytes)
            line += ", by Vela's plan" if manifest.npu else " of RAM"
            if scratch := manifest.scratch:
                size = f"{scratch.frame_width}×{scratch.frame_height}"
                line += f", with room to preprocess a {size} frame"
            yield "arena", line
            yield "flash", f"{kibibytes(manifest.flash_bytes)} for the model, without the code"
        if tiling := manifest.tiling:
            line = f"the first {tiling.operators} operators run in {tiling.tiles} patches"
            yield "patches", f"{line}, which takes {tiling.extra_macs:.1%} more MACs"
        if npu := manifest.npu:
            rest = f", and on the CPU {', '.join(npu.on_cpu)}" if npu.on_cpu else ""
            lines = (
                f"{npu.share:.0%} of the operators on the {npu.name}{rest}",
                f"{npu.cycles:,} cycles of the NPU, by Vela's estimate",
                "The file from before Vela is the one that is verified.",
            )
            yield "NPU", "\n".join(lines)

    @classmethod
    def next_step(cls, bundle: Bundle) -> str:
        path = shlex.quote(str(bundle.path))
        return f"Next: add model_data.c and example.cc from {path} to your firmware."

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        manifest, micro = bundle.manifest, require("tflite_micro", self.extra)
        arena = manifest.arena_bytes or 0
        self._interpreter = micro.runtime.Interpreter.from_bytes(
            bundle.read(self.files[0]), arena_size=2 * arena + _SPARE_ARENA
        )
        ends = (
            (self._interpreter.get_input_details, manifest.inputs),
            (self._interpreter.get_output_details, manifest.outputs),
        )
        self._check_ends(*([_tensor(get(n)) for n in range(len(each))] for get, each in ends))
        self.info = EngineInfo(self.runtime, micro.__version__, "CPU", manifest.precision, 1, True)

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        for index, array in enumerate(stored):
            self._interpreter.set_input(array.copy(), index)
        self._interpreter.invoke()
        outputs = enumerate(self.bundle.manifest.outputs)
        return [self._interpreter.get_output(n).reshape(y.stored_shape).copy() for n, y in outputs]


def _tensor(details: dict[str, Any]) -> Tensor:
    steps, dtype = details["quantization_parameters"], np.dtype(details["dtype"]).name
    scale, zero_point = ((*steps[key].tolist(), 0)[0] for key in ("scales", "zero_points"))
    shape = tuple(details["shape"].tolist())
    return Tensor("", shape, dtype, scale=scale or None, zero_point=zero_point)


ENGINE = MicroEngine
