"""How much memory is free, and returning it to the system between the stages of long work."""

import ctypes
import gc
import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4  # of glibc's mallopt
# What glibc settles on by itself, in a process that frees large blocks.
_USUAL = {
    _TRIM_THRESHOLD: 64 << 20,
    _TOP_PAD: 128 << 10,
    _MMAP_THRESHOLD: 32 << 20,
    _MMAP_MAX: 65536,
}


def give_back_memory(collect: bool = False) -> None:
    """torch's exporter leaves the weights in reference cycles, and glibc keeps what is freed."""
    if collect:
        gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """For a loop that frees and takes the same large tensors again and again. glibc would hand them
    back each time, and the system's clearing of new pages can take as long as the arithmetic."""
    tune = getattr(ctypes.CDLL(None), "mallopt", lambda setting, value: 0)
    tune(_MMAP_MAX, 0)
    tune(_TRIM_THRESHOLD, -1)
    tune(_TOP_PAD, 64 << 20)  # or other threads' heaps would still go
    try:
        yield
    finally:
        for setting, value in _USUAL.items():
            tune(setting, value)
        give_back_memory()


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
