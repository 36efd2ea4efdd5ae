"""How much memory is free, and returning it to the system between the stages of long work."""

import ctypes
import gc
import re
import resource
from contextlib import suppress
from pathlib import Path


def give_back_memory(collect: bool = False) -> None:
    """torch's exporter leaves the weights in reference cycles, and glibc keeps what is freed."""
    if collect:
        gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def available_memory() -> int:
    """In bytes, without swapping, and within the limits of a container and of `ulimit`."""
    free = _figure("MemAvailable:", "/proc/meminfo") << 10
    with suppress(OSError, ValueError):  # there is no such limit
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, limit - _figure("anon", "/sys/fs/cgroup/memory.stat"))
    for kind, name in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            free = min(free, limit - (_figure(name, "/proc/self/status") << 10))
    return free


def _figure(name: str, file: str) -> int:
    return int(re.findall(rf"^{name}\s+(\d+)", Path(file).read_text(), re.MULTILINE)[0])
