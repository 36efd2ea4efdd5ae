"""What TensorRT's builder calls back. The classes derive from its own, so they are made late."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Iterator

from ....core import progress

_BUILDING = "Building the engine"


def calibrator(trt: Any, cache: bytes) -> Any:
    class Stored(trt.IInt8EntropyCalibrator2):  # type: ignore[misc]
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: list[str]) -> None:
            return None

        def read_calibration_cache(self) -> bytes:
            return cache

        def write_calibration_cache(self, content: bytes) -> None:
            return None

    return Stored()


@contextmanager
def reporting(trt: Any, config: Any) -> Iterator[None]:
    """TensorRT 8 does not tell how far it has come."""
    if not hasattr(trt, "IProgressMonitor"):
        with progress.stage(_BUILDING):
            yield
        return
    phases: dict[str, list[float]] = {}  # where each begins, one step's share, and the steps done

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            start, share, steps = phases.get(parent_phase or "", (0, 1, 0))
            phases[phase_name] = [start + share * steps, share / max(num_steps, 1), 0]

        def step_complete(self, phase_name: str, step: int) -> bool:
            if phase_name in phases:
                start, share, _ = phases[phase_name]
                phases[phase_name][2] = step + 1
                done(min(start + share * (step + 1), 1))
            return True

        def phase_finish(self, phase_name: str) -> None:
            phases.pop(phase_name, None)

    with progress.percent_bar(_BUILDING) as done:
        config.progress_monitor = Monitor()
        yield
