"""Things that a test may need from outside the checkout.

Without them a test is skipped. CI provides them all and sets EDGECNN_TEST_STRICT, which turns such
a skip into a failure.
"""

import os
import shutil
from pathlib import Path

import pytest


def unavailable(reason):
    if os.environ.get("EDGECNN_TEST_STRICT"):
        pytest.fail(reason)
    pytest.skip(reason)


def data(name):
    """A folder of real data. CI has it only where it set EDGECNN_TEST_DATA."""
    root = os.environ.get("EDGECNN_TEST_DATA")
    if not root:
        pytest.skip("set EDGECNN_TEST_DATA to run this on real data")
    if not (Path(root) / name).exists():
        unavailable(f"{name} is not in EDGECNN_TEST_DATA")
    return Path(root).resolve() / name


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def rockchip_toolkit(monkeypatch):
    """The user's own, or else the one that `.ci/boards` installs."""
    own = Path(__file__).parents[1] / ".tools/rknn"
    if not os.environ.get("EDGECNN_RKNN_PYTHON"):
        if not (own / "ready").exists():
            unavailable("run .ci/boards to install Rockchip's toolkit")
        monkeypatch.setenv("EDGECNN_RKNN_PYTHON", str(own / "bin/python"))


def hub_checkpoint(repository):
    """A public checkpoint. CI does not provide the hub, so being offline is always a skip."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        pytest.skip(f"cannot download {repository}: {error}")
