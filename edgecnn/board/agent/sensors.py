"""What a Linux machine says about itself. Nothing is changed, and what is missing reads None."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any, Dict, List, Optional

_SOC = r"(?:nvidia|rockchip|fsl),(tegra\d+|rk\d{4}|imx\d+[a-z]*)"
_CPUS = "sys/devices/system/cpu/cpu[0-9]*"
# Jetsons' devfreq nodes, of which the first that exists counts: Thor has several with "gpu".
_GPU_NAMES = ("gpu-gpc", "gpu", "gv11b", "gp10b", "ga10b")
# Arm's own cores, by the part number that /proc/cpuinfo gives in place of a name.
_ARM_CORES = {
    "0xc07": "Cortex-A7",
    "0xd03": "Cortex-A53",
    "0xd05": "Cortex-A55",
    "0xd07": "Cortex-A57",
    "0xd08": "Cortex-A72",
    "0xd09": "Cortex-A73",
    "0xd0b": "Cortex-A76",
    "0xd0c": "Neoverse-N1",
    "0xd41": "Cortex-A78",
    "0xd42": "Cortex-A78AE",
}
_PI_NOW = 0xF  # under-voltage, a capped clock, throttling, the soft temperature limit
_PI_EVER = 16  # from this bit on, the same four since the Pi started


class Sensors:
    def __init__(self, root: str = "/") -> None:
        self._root = Path(root)
        self._events = self._throttle_events(self._pi_flags())

    def machine(self) -> Dict[str, Any]:
        info = self._text("proc/cpuinfo") or ""
        arch, kernel_arch = platform.machine(), self._text("proc/sys/kernel/arch")
        parts = sorted(set(re.findall(r"^CPU part\s*: (\w+)", info, re.M)))
        cores = " + ".join(_ARM_CORES[part] for part in parts if part in _ARM_CORES)
        flags = (_find(r"^(?:flags|Features)\s*: (.*)", info) or "").split()
        release = self._text("etc/nv_tegra_release") or ""
        affinity = getattr(os, "sched_getaffinity", None)
        return {
            "name": platform.node(),
            "cpu": cores or _find(r"^model name\s*: (.*)", info) or arch,
            "arch": arch,
            "cores": len(affinity(0)) if affinity else os.cpu_count() or 1,
            "board": self._text("proc/device-tree/model"),
            "system": f"{platform.system()} {platform.release()}",
            "l4t": _find(r"R(\d+)", release),
            "soc": _find(_SOC, self._text("proc/device-tree/compatible") or ""),
            "vnni": any(flag.endswith("_vnni") for flag in flags),
            # An emulator answers uname for the program, but this file still names the real CPU.
            "emulated": kernel_arch is not None and _is_arm(kernel_arch) != _is_arm(arch),
        }

    def settings(self) -> Dict[str, Optional[str]]:
        governors = sorted(set(self._texts(_CPUS + "/cpufreq/scaling_governor")))
        return {
            "governor": ", ".join(governors) or None,
            "power_mode": _find(r"NV Power Mode: *(.+)", output_of(["nvpmodel", "-q"])),
        }

    def read(self) -> Dict[str, Any]:
        """The hottest sensor, the fastest clocks, and whether the machine is holding back."""
        nodes = (self._numbers(f"sys/class/devfreq/*{name}*/cur_freq") for name in _GPU_NAMES)
        gpu = [hertz / 1e6 for hertz in next(filter(None, nodes), [])]
        gpu += self._numbers("sys/class/drm/card[0-9]/gt_act_freq_mhz")
        cpu = [khz / 1e3 for khz in self._numbers(_CPUS + "/cpufreq/scaling_cur_freq")]
        return {
            "temperature_c": max(self._temperatures(), default=None),
            "cpu_mhz": max(cpu, default=None),
            "gpu_mhz": max(gpu, default=None),
            "throttled": max(self._throttle_signs(), default=None),
        }

    def _temperatures(self) -> List[float]:
        found = []
        for zone in self._root.glob("sys/class/thermal/thermal_zone*"):
            # The Jetson Nano's power chip has no real sensor, and always says 100 degrees.
            if text_of(zone / "type") != "PMIC-Die":
                found += [value / 1e3 for value in numbers_in([text_of(zone / "temp")])]
        return [degrees for degrees in found if -40 < degrees < 150]

    def _throttle_signs(self) -> List[bool]:
        flags = self._pi_flags()
        signs = [bool(each & _PI_NOW) for each in flags]
        for device in self._root.glob("sys/class/thermal/cooling_device*"):
            if re.search("freq|balanced", text_of(device / "type") or ""):  # not a fan
                signs += [state > 0 for state in numbers_in([text_of(device / "cur_state")])]
        events = self._throttle_events(flags)
        if events:
            signs.append(sum(events) > sum(self._events))
            self._events = events
        return signs

    def _pi_flags(self) -> List[int]:
        texts = self._texts("sys/devices/platform/soc*/*firmware/get_throttled")
        texts = texts or [output_of(["vcgencmd", "get_throttled"]).strip()]
        found = (re.fullmatch(r"(?:throttled=0x)?([0-9a-fA-F]+)", text) for text in texts)
        return [int(match.group(1), 16) for match in found if match]

    def _throttle_events(self, pi_flags: List[int]) -> List[float]:
        """Counts that rise with each bout, however short: a Pi's, x86's and Orin's over-current."""
        counts = self._numbers(_CPUS + "/thermal_throttle/*_throttle_count")
        counts += self._numbers("sys/class/hwmon/hwmon*/oc[123]_event_cnt")
        return counts + [float(flags >> _PI_EVER) for flags in pi_flags]

    def _text(self, name: str) -> Optional[str]:
        return text_of(self._root / name)

    def _texts(self, pattern: str) -> List[str]:
        return list(filter(None, map(text_of, self._root.glob(pattern))))

    def _numbers(self, pattern: str) -> List[float]:
        return numbers_in(list(self._texts(pattern)))


def peak_memory() -> Optional[int]:
    """This process's largest resident size. getrusage would count its parent's too."""
    kibibytes = _find(r"^VmHWM:\s*(\d+)", text_of(Path("/proc/self/status")) or "")
    return int(kibibytes) * 1024 if kibibytes else None


def _is_arm(arch: str) -> bool:
    return arch.startswith(("arm", "aarch"))


def text_of(file: Path) -> Optional[str]:
    try:
        return file.read_bytes().decode(errors="replace").strip("\0 \n") or None
    except (OSError, TypeError):  # a sensor that is powered down gives EAGAIN, read as None
        return None


def numbers_in(texts: List[Optional[str]]) -> List[float]:
    return [float(text) for text in texts if text and re.fullmatch(r"-?\d+", text)]


def _find(pattern: str, text: str) -> Optional[str]:
    match = re.search(pattern, text, re.M)
    return match.group(1).strip() if match else None


def output_of(command: List[str]) -> str:
    # A login without a terminal may not have the sbin folders on its path.
    program = shutil.which(command[0], path=os.environ.get("PATH", "") + ":/usr/sbin")
    if program is None:
        return ""
    try:
        output = subprocess.check_output(
            [program, *command[1:]], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=10
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return output.decode(errors="replace")
