"""Reading a state dict out of a checkpoint, without running any code from it."""

import argparse
import logging
import pickle
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

import torch

from edgecnn.core.errors import EdgeCNNError, require
from edgecnn.core.files import in_utf8
from edgecnn.models.base import State

log = logging.getLogger(__name__)

# Where training scripts keep the weights. The first that a checkpoint has is taken.
_ENTRIES = ("state_dict", "model", "model_state_dict", "model_state", "net")
_HOW_TO_SAVE = "Save the weights alone, with torch.save(model.state_dict(), 'weights.pt')."


class _Inert:
    """Stands in for each class or function that a pickle names, so that none is imported."""

    def __init__(self, *args: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def file_format(path: Path) -> str | None:
    """The format by the file's first bytes, since people name checkpoints in many ways."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise EdgeCNNError(
            f"Cannot read the weights file '{path}': {error.strerror}. Name a readable file."
        ) from error
    if start[8:10] == b'{"':
        return "safetensors"
    if start.startswith(b"PK"):
        return "zip"
    if start.startswith(pickle.PROTO):
        return "pickle"
    if start.lstrip().startswith((b"<", b"version https://git-lfs")):
        raise EdgeCNNError(
            f"'{path}' holds a web page or a Git LFS pointer, not weights. Download it again."
        )
    return None


def read_state(path: Path) -> State:
    kind = file_format(path)
    if kind is None:
        raise EdgeCNNError(
            f"'{path}' is neither a safetensors file nor a torch checkpoint. {_HOW_TO_SAVE} "
            "Darknet's files load into yolov1 only."
        )
    try:
        if kind == "safetensors":
            content = require("safetensors.torch", "export").load_file(in_utf8(path))
        else:
            content = _unpickle(path, zipped=kind == "zip")
    except EdgeCNNError:
        raise
    except Exception as error:  # A damaged file can fail anywhere in either parser.
        log.debug("Reading %s failed.", path, exc_info=True)
        # torch's own text advises turning the safe loader off, so it is not passed on.
        if isinstance(error, pickle.UnpicklingError):
            raise _pickled_code(path) from error
        raise EdgeCNNError(
            f"The checkpoint '{path}' is cut off or damaged. Copy or download it again."
        ) from error
    return _find_state(content, path)


def _unpickle(path: Path, zipped: bool) -> object:
    allowed: list[Any] = [argparse.Namespace]
    if zipped:
        with zipfile.ZipFile(path) as archive:
            entries = {Path(name).name for name in archive.namelist()}
        if "constants.pkl" in entries or "data.pkl" not in entries:
            raise EdgeCNNError(
                f"'{path}' is a TorchScript program or another archive, not a checkpoint. "
                + _HOW_TO_SAVE
            )
        # Settings, paths and numpy scalars beside the weights are no reason to refuse them.
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        allowed = [(_Inert, name) for name in names]
    with torch.serialization.safe_globals(allowed), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected pickle protocol")
        return torch.load(path, map_location="cpu", weights_only=True)


def _pickled_code(path: Path) -> EdgeCNNError:
    return EdgeCNNError(
        f"'{path}' holds pickled Python objects, such as a whole model, and loading those could "
        f"run any code. {_HOW_TO_SAVE}"
    )


def _find_state(content: object, path: Path) -> State:
    if isinstance(content, _Inert):
        raise _pickled_code(path)
    if _is_state(content):
        return dict(content)
    entries = content if isinstance(content, Mapping) else {}
    states = [key for key, value in entries.items() if _is_state(value)]
    named = [key for key in _ENTRIES if key in states]
    if named or len(states) == 1:
        key = (named or states)[0]
        if len(states) > 1:
            log.info("%s holds several sets of weights. Taking '%s'.", path.name, key)
        return dict(entries[key])
    if states:
        raise EdgeCNNError(
            f"'{path}' holds several sets of weights ({', '.join(map(str, states))}). Save the "
            f"right one alone, as in torch.save(checkpoint[{states[0]!r}], 'weights.pt')."
        )
    if any(isinstance(entries.get(key), _Inert) for key in _ENTRIES):
        raise _pickled_code(path)
    raise EdgeCNNError(f"'{path}' holds no state dict. {_HOW_TO_SAVE}")


def _is_state(value: object) -> TypeGuard[State]:
    return (
        isinstance(value, Mapping)
        and len(value) > 0
        and all(isinstance(k, str) and isinstance(v, torch.Tensor) for k, v in value.items())
    )
