"""The few CUDA calls that running an engine needs, without torch or pycuda.

They go to the driver's library, whose name is the same in every CUDA release.
"""

from __future__ import annotations

import ctypes
import weakref
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from ....core.arrays import Array
from ....core.errors import EdgeCNNError

_COMPUTE_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


def load_driver() -> Any:
    """Raises OSError where there is no NVIDIA driver."""
    return ctypes.CDLL("libcuda.so.1")


class Gpu:
    """The first GPU, with one stream. What it allocates is freed along with it."""

    def __init__(self) -> None:
        self._driver = load_driver()
        self._device, self._context, self._stream = c_int(), c_void_p(), c_void_p()
        self._allocations: list[c_uint64] = []
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(self._device), 0)
        # TensorRT works in the primary context, so memory must come from it too.
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), self._device)
        self.activate()
        self._call("cuStreamCreate", byref(self._stream), 0)
        weakref.finalize(self, _free, self._driver, self._context, self._stream, self._allocations)

    @property
    def name(self) -> str:
        """Such as `Orin (sm_87)`."""
        name, digits = ctypes.create_string_buffer(256), [c_int(), c_int()]
        self._call("cuDeviceGetName", name, len(name), self._device)
        for digit, attribute in zip(digits, _COMPUTE_CAPABILITY):
            self._call("cuDeviceGetAttribute", byref(digit), attribute, self._device)
        return f"{name.value.decode()} (sm_{digits[0].value}{digits[1].value})"

    @property
    def stream(self) -> int:
        return self._stream.value or 0

    def activate(self) -> None:
        """Make this GPU current in the calling thread."""
        self._call("cuCtxSetCurrent", self._context)

    def allocate(self, size: int) -> int:
        address = c_uint64()
        self._call("cuMemAlloc_v2", byref(address), c_size_t(size))
        self._allocations.append(address)
        return address.value

    def upload(self, address: int, array: Array) -> None:
        host, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        self._call("cuMemcpyHtoDAsync_v2", c_uint64(address), host, size, self._stream)

    def download(self, array: Array, address: int) -> None:
        host, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        self._call("cuMemcpyDtoHAsync_v2", host, c_uint64(address), size, self._stream)

    def wait(self) -> None:
        self._call("cuStreamSynchronize", self._stream)

    def _call(self, function: str, *arguments: object) -> None:
        status = getattr(self._driver, function)(*arguments)
        if status:
            reason = c_char_p()
            self._driver.cuGetErrorString(status, byref(reason))
            raise EdgeCNNError(f"CUDA's {function} failed: {(reason.value or b'').decode()}.")


def _free(driver: Any, context: c_void_p, stream: c_void_p, allocations: list[c_uint64]) -> None:
    driver.cuCtxSetCurrent(context)
    for address in allocations:
        driver.cuMemFree_v2(address)
    driver.cuStreamDestroy_v2(stream)
