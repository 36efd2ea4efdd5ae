"""What every runtime's engine offers, and opening a bundle in the right one."""

from __future__ import annotations

import math
import os
import statistics
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Callable,
    ClassVar,
    Iterable,
    Iterator,
    Mapping,
    NamedTuple,
    Sequence,
)

from ..core.arrays import Array, Feed, arrays_of
from ..core.errors import EdgeCNNError, UsageError, option
from ..core.plugins import modules_in
from .machine import Machine
from .manifest import Manifest, Operator, Target
from .spec import Precision, Tensor

if TYPE_CHECKING:
    from .bundle import Bundle


class Unavailable(EdgeCNNError):
    """This machine lacks a runtime or its device, and so another engine may stand in."""

    def __init__(
        self, message: str, stand_in: Callable[[Bundle, int | None], Engine] | None
    ) -> None:
        super().__init__(message)
        self.stand_in = stand_in


@dataclass(frozen=True)
class EngineInfo:
    """What really runs the model. A `stand_in` checks results, but says nothing about speed."""

    runtime: str
    version: str
    device: str
    precision: str
    threads: int | None
    stand_in: bool = False


@dataclass(frozen=True)
class Step:
    """One entry of a runtime's profile. `sources` are the runtime's names for what is in it."""

    name: str
    kind: str
    ms: float
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Contents:
    """What a model file says of itself. A size that it leaves open is -1.

    `beside` are the files that it needs, by the names that they would have in a bundle.
    """

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    beside: dict[str, Path] = field(default_factory=dict)

    @property
    def precision(self) -> Precision:
        """The lowest of any operator."""
        found = {operator.precision.lstrip("u") for operator in self.operators}
        return next((p for p in reversed(Precision) if p.value in found), Precision.FP32)


class Installed(NamedTuple):
    """What a runtime says of itself on a machine, if it is there, and all of devices.yaml."""

    version: str | None
    devices: Sequence[str]
    entries: Mapping[str, Target]


def median_steps(steps: Iterable[Step]) -> list[Step]:
    """From the steps of many calls, each step once."""
    by_name: dict[str, list[Step]] = {}
    for step in steps:
        by_name.setdefault(step.name, []).append(step)
    return [
        replace(same[0], ms=statistics.median(step.ms for step in same))
        for same in by_name.values()
    ]


class Engine(ABC):
    """Runs one bundle's model file, on tensors in the file's own type and layout.

    It gets the file from `bundle.read`, so that the folder may be overwritten while it is open.
    The class also holds what must be known of its runtime where no exporter is installed.
    """

    runtime: ClassVar[str]  # as devices.yaml and manifests name it
    files: ClassVar[tuple[str, ...]]  # the one that the runtime opens, then any beside it
    more_files: ClassVar[tuple[str, ...]] = ()  # that its bundles may also have
    modules: ClassVar[tuple[str, ...]]  # any one of them will do
    extra: ClassVar[str] = ""  # of our package, which installs it
    precisions: ClassVar[tuple[Precision, ...]] = tuple(Precision)
    processor: ClassVar[str] = "CPU"  # unless the target names a device
    builds: ClassVar[bool] = False  # on the board, in a version that the target has to state
    firmware: ClassVar[bool] = False  # its boards run no Python, so nothing can be timed there
    compiled: ClassVar[bool] = False  # to C, whose instructions an emulator can count
    delegates: ClassVar[bool] = False  # it can hand operators to a library of an NPU's makers
    # For `doctor`: Python that sets these two from the imported `module`.
    probe: ClassVar[str] = "version, devices = module.__version__, []"

    info: EngineInfo

    @classmethod
    def made_for(cls, target: Target, machine: Machine) -> bool:
        """Whether the machine's times can stand for the target's."""
        return True

    @classmethod
    def entries_for(cls, machine: Machine, found: Installed) -> list[str]:
        """Those of devices.yaml that suit the hardware, the best first."""
        return []

    @classmethod
    def too_old(cls, version: str) -> str | None:
        """What to upgrade to."""
        return None

    @classmethod
    def how_to_install(cls, machine: Machine, pip: Callable[[str], str]) -> str:
        """`pip` words the installation of packages on that machine."""
        return pip(cls.modules[0])

    @classmethod
    def how_to_repair(cls, error: str) -> str | None:
        """For a module that is there, and fails to import. By default, it is installed again."""
        return None

    @classmethod
    def delegate_for(cls, library: str | os.PathLike[str], subject: str) -> str:
        """A file here by its full path. Any other is left for the board's own loader to find."""
        if not cls.delegates:
            raise UsageError(
                f"{option('delegate')} is for TFLite on Linux, and '{subject}' runs {cls.runtime}. "
                "Leave it out."
            )
        name = os.fspath(library)
        return str(Path(name).absolute()) if "/" in name or os.path.isfile(name) else name

    @classmethod
    def exporter(cls) -> str | None:
        """For `doctor`, if an export needs a program of the runtime's makers: where that is, or how
        to get it."""
        return None

    @classmethod  # noqa: B027
    def check_known_faults(cls, bundle: Bundle) -> None:
        """Raises for a bundle that an earlier release wrote, and that is wrong on its target."""

    @classmethod
    def facts(cls, manifest: Manifest) -> Iterator[tuple[str, str]]:
        """The rows of a bundle's summary that only this runtime has."""
        return iter(())

    @classmethod
    def next_step(cls, bundle: Bundle) -> str | None:
        """After an export, if that is not to run the bundle."""
        return None

    @classmethod
    def build_by_hand(cls, manifest: Manifest) -> str | None:
        """A command that readies the bundle on a board without edgecnn, if that needs any."""
        return None

    @classmethod
    def profiled_layers(cls, steps: Sequence[Step], bundle: Bundle) -> list[tuple[str, ...]]:
        """For each step of a profile, the runtime's names for the layers in it."""
        return [step.sources for step in steps]

    @classmethod
    def read(cls, file: Path) -> Contents:
        """Of anyone's file for this runtime. A damaged one raises whatever the runtime does."""
        raise NotImplementedError

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        if threads is not None and threads < 1:
            raise UsageError(f"threads must be 1 or more, not {threads}.")
        self.bundle, self._inputs = bundle, bundle.manifest.inputs
        self.threads = threads or min(bundle.manifest.target.threads or _cores(), _cores())
        self._lock = threading.Lock()  # each runtime reuses its buffers from call to call

    def run(self, stored: Feed) -> list[Array]:
        """The outputs in the manifest's order. They stay valid after later calls."""
        arrays = arrays_of(stored)
        for expected, x in zip(self._inputs, arrays):
            if x.shape != expected.stored_shape or x.dtype != expected.dtype:
                raise EdgeCNNError(
                    f"The model takes {expected.dtype} {list(expected.stored_shape)}, "
                    f"not {x.dtype} {list(x.shape)}."
                )
        with self._lock:
            return self._run(arrays)

    def run_real(self, real: Feed) -> list[Array]:
        """The file's outputs, with real values in and out, and in the source model's layout."""
        manifest = self.bundle.manifest
        return manifest.output_map.real(self.run(manifest.encode(real)))

    def infer(self, real: Feed) -> list[Array]:
        """As the source model is run."""
        return self.bundle.manifest.output_map.joined(self.run_real(real))

    def _check_ends(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Against what the model file says of itself."""
        manifest = self.bundle.manifest
        if manifest.verification is None:  # it is being exported, or is another tool's file
            return
        for key, ours, found in (
            ("input", self._inputs, inputs),
            ("outputs", manifest.outputs, outputs),
        ):
            if len(ours) != len(found):
                raise self.bundle.damaged(
                    f"the model has {len(found)} for '{key}', not {len(ours)}"
                )
            for one, other in zip(ours, found):
                if fault := _difference(one, other):
                    raise self.bundle.damaged(f"in '{key}', the '{fault}' is not the model file's")

    def observed(self) -> EngineInfo:
        """`info`, with the precision of the kernels that the runtime chose, where it tells."""
        return self.info

    def profile(self, stored: Feed, calls: int) -> list[Step] | None:
        """Each step's time per call, in running order. None if the runtime cannot tell."""
        return None

    @abstractmethod
    def _run(self, stored: Sequence[Array]) -> list[Array]: ...


def _difference(stated: Tensor, found: Tensor) -> str | None:
    sizes = [[n for n in shape if n != 1] for shape in (stated.stored_shape, found.shape)]
    same = {
        "shape": sizes[0] == sizes[1] or -1 in found.shape,
        "dtype": stated.dtype == found.dtype,
        "scale": math.isclose(stated.scale or 0, found.scale or 0, rel_tol=1e-6),
        "zero_point": stated.zero_point == found.zero_point,
    }
    return next((key for key in same if not same[key]), None)


@lru_cache(maxsize=None)
def engines() -> dict[str, type[Engine]]:
    found = (module.ENGINE for module in modules_in(f"{__package__}.engines"))
    return {engine.runtime: engine for engine in found}


def open_engine(bundle: Bundle, threads: int | None = None, stand_in: bool = False) -> Engine:
    """With `stand_in`, another runtime may take the place of one that this machine lacks."""
    try:
        return bundle.engine(bundle, threads)
    except Unavailable as error:
        if stand_in and error.stand_in:
            return error.stand_in(bundle, threads)
        raise
    except (RuntimeError, ValueError) as error:
        raise EdgeCNNError(
            f"{bundle.engine.runtime} could not load '{bundle.model_files[0]}': {error}\n"
            "Upgrade the runtime, or export for the devices.yaml entry that fits this machine."
        ) from error


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
