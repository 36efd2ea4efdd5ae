"""The NPU of a Rockchip board, through rknn-toolkit-lite2, which calls librknnrt.so."""

from __future__ import annotations

import importlib
import importlib.util
import tempfile
import weakref
from importlib import metadata
from typing import Callable, Iterator, Sequence

from ....core.arrays import Array
from ....core.errors import EdgeCNNError, option
from ...bundle import Bundle
from ...engine import Engine, EngineInfo, Installed, Unavailable
from ...machine import Machine
from ...manifest import Manifest, Target
from ...spec import Precision
from ..onnxruntime import OnnxRuntimeEngine
from .toolkit import toolkit_python

CHIPS = ("rk3566", "rk3568", "rk3576", "rk3588")
_PACKAGE = "rknn-toolkit-lite2"
_LIBRARY = (
    "It also needs /usr/lib/librknnrt.so, no older than the toolkit that made the bundle. That is "
    "in rknpu2/runtime of Rockchip's repository airockchip/rknn-toolkit2."
)


class RknnEngine(Engine):
    runtime, files, modules = "rknn", ("model.rknn",), ("rknnlite",)
    more_files = OnnxRuntimeEngine.files
    precisions, processor = (Precision.INT8, Precision.FP16), "NPU"
    probe = (
        'importlib.import_module("rknnlite.api"); from importlib import metadata; '
        f'version, devices = metadata.version("{_PACKAGE}"), []'
    )

    @classmethod
    def made_for(cls, target: Target, machine: Machine) -> bool:
        return machine.soc in CHIPS

    @classmethod
    def entries_for(cls, machine: Machine, found: Installed) -> list[str]:
        return [machine.soc] if machine.soc in CHIPS else []

    @classmethod
    def how_to_install(cls, machine: Machine, pip: Callable[[str], str]) -> str:
        if machine.soc not in CHIPS:
            return f"It is for a Rockchip board: give {option('host')} with one."
        return f"{pip(_PACKAGE)}\n{_LIBRARY}"

    @classmethod
    def exporter(cls) -> str:
        try:
            return f"with the toolkit in {toolkit_python()}"
        except EdgeCNNError as error:
            return str(error)

    @classmethod
    def facts(cls, manifest: Manifest) -> Iterator[tuple[str, str]]:
        lines = (f"{each.layer}: {each.reason}" for each in manifest.fallbacks)
        yield "on the CPU", "\n".join(lines) or "no layer, by Rockchip's compiler"
        if manifest.verification and not manifest.verification.board:
            simulated = "Rockchip's simulator runs the graph that it compiles, and not model.rknn."
            yield "not verified", f"{simulated} To run that on the NPU, add {option('host')}."

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        super().__init__(bundle, threads)
        if not importlib.util.find_spec(self.modules[0]):
            raise Unavailable(
                f"{_PACKAGE} is not installed. On a Rockchip board, run: pip install {_PACKAGE}",
                OnnxRuntimeEngine,
            )
        self._lite = lite = importlib.import_module("rknnlite.api").RKNNLite()
        weakref.finalize(self, lite.release)
        with tempfile.NamedTemporaryFile(suffix=".rknn") as file:  # it takes only a path
            file.write(bundle.read(self.files[0]))
            file.flush()
            failed = lite.load_rknn(file.name) or lite.init_runtime()
        if failed:
            raise EdgeCNNError(
                f"{_PACKAGE} could not start '{bundle.model_files[0]}', which was made for "
                f"'{bundle.manifest.target.name}'. `edgecnn doctor` names this chip. {_LIBRARY}"
            )
        version = next((each.version for each in metadata.distributions(name=_PACKAGE)), "")
        self.info = EngineInfo(self.runtime, version, "NPU", bundle.manifest.precision, None)

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        """By default it takes every input of four axes with channels last, as the file has them."""
        outputs, wanted = self._lite.inference(list(stored)), self.bundle.manifest.outputs
        if outputs is None:
            raise EdgeCNNError(f"The NPU could not run the model. {_LIBRARY}")
        if len(outputs) != len(wanted):
            raise self.bundle.damaged(f"the model has {len(outputs)} 'outputs', not {len(wanted)}")
        return [y.reshape(each.shape).astype(each.dtype) for y, each in zip(outputs, wanted)]


ENGINE = RknnEngine
