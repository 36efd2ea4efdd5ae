"""What could make a timing mislead, in words."""

from edgecnn.benchmark.results import Runtime
from edgecnn.benchmark.statistics import drift
from edgecnn.benchmark.timers import Series, Timer
from edgecnn.board.engine import engines
from edgecnn.board.machine import Conditions, Machine
from edgecnn.board.manifest import Target
from edgecnn.core.errors import option

_CLOCK_FALL = 0.9


def span(conditions: Conditions, sensor: str, unit: str) -> str:
    """Such as `45 to 82 °C`, from the first reading to the last, with any peak or dip between."""
    values = [v for reading in conditions.readings if (v := getattr(reading, sensor)) is not None]
    if not values:
        return "unknown"
    first, last, low, high = map(round, (values[0], values[-1], min(values), max(values)))
    text = f"{first} {unit}" if first == last else f"{first} to {last} {unit}"
    return text if {low, high} == {first, last} else f"{text} (range {low}–{high})"


def sensed(conditions: Conditions) -> dict[str, str]:
    """The conditions for people, by name."""
    flags = [r.throttled for r in conditions.readings if r.throttled is not None]
    idle = conditions.idle_watts
    return {
        "governor": conditions.governor or "unknown",
        "power mode": conditions.power_mode or "unknown",
        "CPU clock": span(conditions, "cpu_mhz", "MHz"),
        "GPU clock": span(conditions, "gpu_mhz", "MHz"),
        "temperature": span(conditions, "temperature_c", "°C"),
        "throttled": "unknown" if not flags else "yes" if any(flags) else "no",
        "idle power": "unknown" if idle is None else f"{idle:.2f} W ({conditions.power_sensor})",
    }


def about_run(timer: Timer, target: Target, runtime: Runtime, conditions: Conditions) -> list[str]:
    heat = about_conditions(conditions, runtime.device == "CPU")
    return [*about_machine(timer.board.machine, target), *heat]


def about_series(series: Series, conditions: Conditions) -> list[str]:
    found = []
    if not series.steady:
        found.append(
            f"Latency had not settled when the warm-up ended. Try a longer {option('duration')}."
        )
    if moved := drift(series.rounds):
        found.append(
            f"Latency drifted from {moved[0]:.3g} to {moved[1]:.3g} ms during the run "
            f"({_heat(conditions)}). Check the cooling, and what else runs on the machine."
        )
    return found


def about_conditions(conditions: Conditions, on_cpu: bool) -> list[str]:
    if any(reading.throttled for reading in conditions.readings):
        return [f"The machine throttled ({_heat(conditions)}). Check its cooling and its supply."]
    clocks = [c for r in conditions.readings if (c := r.cpu_mhz if on_cpu else r.gpu_mhz)]
    # Thirds, since a governor moves the clock from one reading to the next.
    third = max(len(clocks) // 3, 1)
    if clocks and max(clocks[-third:]) < _CLOCK_FALL * max(clocks[:third]):
        return [f"The clock fell during the run ({_heat(conditions)}), as in throttling."]
    return []


def about_machine(machine: Machine, target: Target) -> list[str]:
    """A bundle also runs on machines that it was not made for."""
    if machine.emulated:
        return [f"{machine.arch} is emulated here, so these times say nothing about real hardware."]
    if engines()[target.runtime].made_for(target, machine):
        return []
    return [
        f"These are the times of {machine.hardware} ({machine.arch}), not of a board of the kind "
        f"'{target.name}'. Give {option('host')} to time on one."
    ]


def _heat(conditions: Conditions) -> str:
    said = sensed(conditions)
    return ", ".join(f"{name} {said[name]}" for name in ("temperature", "CPU clock", "GPU clock"))
