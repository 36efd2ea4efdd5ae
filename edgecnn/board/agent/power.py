"""A machine's power, from a Jetson's rails, a Raspberry Pi 5's PMIC or x86's RAPL counters."""

import re
import threading
import time
from pathlib import Path
from typing import Callable, Dict, List, Optional, Tuple

from .sensors import numbers_in, output_of, text_of

# The rails that add up to a whole module: most Jetsons', the Nano's, AGX Orin's and AGX Xavier's.
_WHOLE = (
    ("VDD_IN",),
    ("POM_5V_IN",),
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),
    ("GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"),
)
_EVERY_S = 0.1


class Meter:
    """`sensor` says what it measures. That is None if the machine has none that we may read."""

    def __init__(self, root: str = "/") -> None:
        self._root, self._stopped = Path(root), threading.Event()
        self._samples: List[Tuple[float, float]] = []
        self._counts: Dict[Path, Tuple[float, float]] = {}
        self.sensor: Optional[str] = None
        self.watts: Callable[[], Optional[float]] = lambda: None
        rails = self._rails()
        self._whole = next((names for names in _WHOLE if rails.keys() >= set(names)), ())
        self._packages()
        for sensor, read in (
            (" + ".join(self._whole), self._module),
            ("the PMIC's rails", _pmic),
            ("the CPU package, by RAPL", self._packages),
        ):
            if read() is not None:
                self.sensor, self.watts = sensor, read
                break

    def start(self) -> None:
        self._stopped.set()
        self._stopped, self._samples = threading.Event(), []
        arguments = (self._stopped, self._samples)
        threading.Thread(target=self._sample, args=arguments, daemon=True).start()

    def stop(self, earliest: float, latest: float) -> Optional[float]:
        """The mean between those many seconds ago."""
        self._stopped.set()
        now = time.monotonic()
        chosen = [watts for at, watts in list(self._samples) if latest <= now - at <= earliest]
        return sum(chosen) / len(chosen) if chosen else None

    def _sample(self, stopped: threading.Event, samples: List[Tuple[float, float]]) -> None:
        self.watts()  # a counter's first difference would reach back before the start
        while not stopped.wait(_EVERY_S):
            watts = self.watts()
            if watts is not None:
                samples.append((time.monotonic(), watts))

    def _rails(self) -> Dict[Optional[str], float]:
        """JetPack 4's driver gives milliwatts, and later ones millivolts and milliamperes."""
        drivers, rails = self._root / "sys/bus/i2c/drivers", {}
        for label in drivers.glob("ina3221x/*/iio:device*/rail_name_[0-9]"):
            for milliwatts in _values(label, f"in_power{label.name[-1]}_input"):
                rails[text_of(label)] = milliwatts / 1e3
        for label in drivers.glob("ina3221/*/hwmon/hwmon*/in[123]_label"):
            pair = _values(label, f"in{label.name[2]}_input", f"curr{label.name[2]}_input")
            if len(pair) == 2:
                rails[text_of(label)] = pair[0] * pair[1] / 1e6
        return rails

    def _module(self) -> Optional[float]:
        rails = self._rails()
        whole = self._whole and rails.keys() >= set(self._whole)
        return sum(rails[name] for name in self._whole) if whole else None

    def _packages(self) -> Optional[float]:
        """Since the last call. Only root may read the counters, and they wrap."""
        found = []
        for name in self._root.glob("sys/class/powercap/intel-rapl:[0-9]/name"):
            pair, now = _values(name, "energy_uj", "max_energy_range_uj"), time.monotonic()
            if len(pair) == 2 and (text_of(name) or "").startswith("package"):
                if name in self._counts:
                    then, count = self._counts[name]
                    found.append((pair[0] - count) % (pair[1] + 1) / 1e6 / (now - then))
                self._counts[name] = (now, pair[0])
        return sum(found) if found else None


def _values(beside: Path, *names: str) -> List[float]:
    return numbers_in([text_of(beside.with_name(name)) for name in names])


def _pmic() -> Optional[float]:
    """Its lines read `VDD_CORE_A current(7)=1.91102000A`. The supply has a voltage alone."""
    text = output_of(["vcgencmd", "pmic_read_adc"])
    volts, amperes = (
        dict(re.findall(rf"(\w+)_{unit} \w+\(\d+\)=(\d+\.\d+){unit}", text)) for unit in "VA"
    )
    if not amperes or not volts.keys() >= amperes.keys():
        return None
    return sum(float(volts[rail]) * float(current) for rail, current in amperes.items())
