"""Returning memory to the system between the stages of long work."""

import ctypes
import gc


def give_back_memory(collect: bool = False) -> None:
    """torch's exporter leaves the weights in reference cycles, and glibc keeps what is freed."""
    if collect:
        gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
