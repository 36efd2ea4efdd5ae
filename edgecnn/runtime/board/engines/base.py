"""What every runtime's engine offers."""

from __future__ import annotations

import os
import statistics
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Iterable

from ..bundle import Bundle
from ..errors import EdgeCNNError, UsageError
from ..spec import Array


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
    """Runs one bundle's model file, on tensors in the file's own type and layout."""

    info: EngineInfo

    def __init__(self, bundle: Bundle, threads: int | None) -> None:
        if threads is not None and threads < 1:
            raise UsageError(f"threads must be 1 or more, not {threads}.")
        self.bundle = bundle
        self.threads = threads or min(bundle.manifest.target.threads or _cores(), _cores())
        self._lock = threading.Lock()  # each runtime reuses its buffers from call to call

    def run(self, stored: Array) -> list[Array]:
        """The outputs in the manifest's order. They stay valid after later calls."""
        expected = self.bundle.manifest.input
        if stored.shape != expected.stored_shape or stored.dtype != expected.dtype:
            raise EdgeCNNError(
                f"The model takes {expected.dtype} {list(expected.stored_shape)}, "
                f"not {stored.dtype} {list(stored.shape)}."
            )
        with self._lock:
            return self._run(stored)

    def observed(self) -> EngineInfo:
        """`info`, with the precision of the kernels that the runtime chose, where it tells."""
        return self.info

    def profile(self, stored: Array, calls: int) -> list[Step] | None:
        """Times per call from the runtime's own profiler, in running order. None if it has none."""
        return None

    @abstractmethod
    def _run(self, stored: Array) -> list[Array]: ...


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
