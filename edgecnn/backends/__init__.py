"""Private: one folder per runtime, whose `BACKEND` turns a graph into that runtime's file."""

from edgecnn.backends.base import Backend
from edgecnn.board.spec import Precision
from edgecnn.core.plugins import modules_in
from edgecnn.devices import Device


def backend_for(device: Device, precision: Precision) -> Backend:
    found = (module.BACKEND for module in modules_in(__name__) if hasattr(module, "BACKEND"))
    fitting = (
        b for b in found if b.runtime == device.runtime and b.processor in (None, device.device)
    )
    backend: type[Backend] = max(fitting, key=lambda each: each.processor is not None)
    return backend(device, precision)
