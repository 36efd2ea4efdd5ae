"""Where Rockchip's toolkit is. Its pins clash with ours, so it has an environment of its own."""

from __future__ import annotations

import os
from pathlib import Path

from ....core.errors import EdgeCNNError

VARIABLE = "EDGECNN_RKNN_PYTHON"
_HOME = "~/.edgecnn-rknn"
INSTALL = (
    f"micromamba create -y -p {_HOME} -c conda-forge python=3.11 pip pytorch-cpu=2.3 numpy=1.26",
    f"{_HOME}/bin/pip install rknn-toolkit2==2.5.0 'opencv-python<4.12' 'setuptools<80'",
    f"{_HOME}/bin/pip install --no-deps 'opencv-python-headless<4.12'",
)
HOW = (
    "It is under Rockchip's own RKNN SDK License. To install it, run these lines, for which conda "
    f"does as well as micromamba, or set {VARIABLE} to a Python that has it:"
    + "".join(f"\n  {line}" for line in INSTALL)
)


def toolkit_python() -> Path:
    given = os.environ.get(VARIABLE)
    python = Path(given or f"{_HOME}/bin/python").expanduser().absolute()
    if python.is_file() and os.access(python, os.X_OK):
        return python
    cause = f"{VARIABLE} is '{given}', which is no program" if given else "It is not installed"
    raise EdgeCNNError(f"Exporting for a Rockchip NPU needs rknn-toolkit2. {cause}. {HOW}")
