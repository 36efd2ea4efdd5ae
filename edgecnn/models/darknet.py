"""Darknet's weight files: a header, then each layer's floats in order, with no names or shapes.

Only its length tells what a file holds, and darknet itself does not check even that.
"""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor, nn

from edgecnn.core.errors import EdgeCNNError
from edgecnn.models.architectures.yolo import LocallyConnected
from edgecnn.models.base import State

VOC_LABELS = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)


def recognise(path: Path, layouts: Mapping[str, nn.Module]) -> str:
    """The name of the one model in `layouts` that the file is exactly long enough for."""
    with path.open("rb") as file:
        header, _ = _header(file)
    size = path.stat().st_size
    sizes = {name: header + 4 * _floats(module) for name, module in layouts.items()}
    for name, expected in sizes.items():
        if size == expected:
            return name
    known = " and ".join(f"{expected:,} for {name}" for name, expected in sizes.items())
    raise EdgeCNNError(
        f"'{path}' is not a torch checkpoint, nor a darknet file of a known length: it has "
        f"{size:,} bytes, against {known}. It is cut off, or for another network. Download it "
        "again, or check the model's name."
    )


def read_darknet(path: Path, module: nn.Module) -> State:
    """A state dict for `module`, which `recognise` has matched with the file."""
    state: State = {}
    layers = [(name, layer) for name, layer in module.named_modules() if _stored(layer)]
    with path.open("rb") as file:
        header, transposed = _header(file)
        file.seek(header)
        for (name, layer), (next_name, norm) in zip(layers, [*layers[1:], ("", None)], strict=True):
            if isinstance(norm, nn.BatchNorm2d):  # It is stored ahead of its convolution.
                state |= _under(next_name, _batch_norm(file, norm))
            if not isinstance(layer, nn.BatchNorm2d):
                state |= _under(name, _weighted(file, layer, transposed))
    return state


def _header(file: BinaryIO) -> tuple[int, bool]:
    """Its length, and whether dense matrices are stored as [in, out]."""
    major, minor = struct.unpack("<2i", file.read(8).ljust(8, b"\0"))
    long_counter = major * 10 + minor >= 2 and major < 1000 and minor < 1000
    return 20 if long_counter else 16, major > 1000 or minor > 1000


def _stored(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d | nn.BatchNorm2d | nn.Linear | LocallyConnected)


def _floats(module: nn.Module) -> int:
    return sum(t.numel() for t in module.state_dict().values() if t.is_floating_point())


def _under(name: str, tensors: State) -> State:
    return {f"{name}.{key}": tensor for key, tensor in tensors.items()}


def _take(file: BinaryIO, *shape: int) -> Tensor:
    return torch.from_numpy(np.fromfile(file, "<f4", int(np.prod(shape)))).view(shape)


def _batch_norm(file: BinaryIO, norm: nn.BatchNorm2d) -> State:
    bias, scale, mean, variance = (_take(file, norm.num_features) for _ in range(4))
    # Darknet divides by sqrt(var) + 1e-6 and torch by sqrt(var + eps). The scale makes up for it.
    scale *= (variance + norm.eps).sqrt() / (variance.sqrt() + 1e-6)
    return {"weight": scale, "bias": bias, "running_mean": mean, "running_var": variance}


def _weighted(file: BinaryIO, layer: nn.Module, transposed: bool) -> State:
    shapes = {key: tensor.shape for key, tensor in layer.named_parameters()}
    state = {"bias": _take(file, *shapes["bias"])} if "bias" in shapes else {}
    if isinstance(layer, LocallyConnected):
        state["weight"] = torch.empty(shapes["weight"])
        for matrix in state["weight"]:  # One position at a time, since the whole has 462 MB.
            kernels = _take(file, matrix.shape[1], matrix.shape[0] // 9, 3, 3)
            matrix.copy_(kernels.permute(2, 3, 1, 0).flatten(0, 2))
    elif isinstance(layer, nn.Linear) and transposed:
        state["weight"] = _take(file, layer.in_features, layer.out_features).T
    else:
        state["weight"] = _take(file, *shapes["weight"])
    return state
