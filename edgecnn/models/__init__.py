"""The built-in architectures and the user's own, as torch modules with their weights."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from edgecnn.core.errors import require

if TYPE_CHECKING:
    from torch import nn

__all__ = ["create"]


def create(name: str, weights: str | Path | None = None) -> nn.Module:
    """A float32 model in eval mode.

    `name` is a built-in name, `timm:NAME`, `torchvision:NAME` or `FILE.py:FACTORY`. `weights` is a
    checkpoint's path, "random", or None for the public weights (random ones if there are none).
    """
    require("torch", "export")
    from edgecnn.models.loading import load_model

    return load_model(name, weights).module
