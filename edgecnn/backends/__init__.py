"""Private: one folder per runtime, whose `BACKEND` turns a graph into that runtime's file."""

from edgecnn.backends.base import Backend
from edgecnn.board.spec import Precision
from edgecnn.core.plugins import modules_in
from edgecnn.devices import Device


def backend_for(device: Device, precision: Precision) -> Backend:
    found = (module.BACKEND for module in modules_in(__name__) if hasattr(module, "BACKEND"))
    backend: type[Backend] = next(each for each in found if each.runtime == device.runtime)
    return backend(device, precision)
