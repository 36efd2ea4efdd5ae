"""An external delegate: a maker's library that takes operators over from TFLite's CPU kernels."""

from __future__ import annotations

import ctypes
from pathlib import PurePath
from typing import Any


def load(interpreter_module: Any, library: str) -> Any:
    """Raises ValueError, with the reason."""
    try:  # first by ourselves, since TFLite's class cannot clean up after these two faults
        entries = ctypes.CDLL(library)
        entries.tflite_plugin_create_delegate, entries.tflite_plugin_destroy_delegate  # noqa: B018
    except OSError as error:
        raise ValueError(str(error)) from error
    except AttributeError as error:
        raise ValueError("it is no external delegate of TFLite") from error
    return interpreter_module.load_delegate(library)


def described(library: str, interpreter: Any) -> str:
    """How many operators it took. XNNPACK takes others only when the tensors are allocated, so
    this must come before that."""
    operators = interpreter._get_ops_details()
    own = [op for op in operators if op["op_name"] != "DELEGATE"]
    makers, taken = {int(y): op for op in own for y in op["outputs"]}, set()
    for part in (op for op in operators if op["op_name"] == "DELEGATE"):
        given, waiting = set(map(int, part["inputs"])), list(map(int, part["outputs"]))
        while waiting:
            op = makers.get(tensor := waiting.pop())
            if op and tensor not in given and op["index"] not in taken:
                taken.add(op["index"])
                waiting += map(int, op["inputs"])
    return f"{PurePath(library).name}, which takes {len(taken)} of {len(own)} operators"
