"""What a manifest says of its model's head."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Dict, Tuple


@dataclass(frozen=True)
class HeadSpec:
    """How to read the outputs. The file in `runtime/heads` of that `kind` explains the rest."""

    kind: str
    classes: int = 0
    softmax: bool = False
    grid: Tuple[int, ...] = ()
    boxes: int = 0
    keypoints: Tuple[int, ...] = ()
    traits: Tuple[str, ...] = ()


@dataclass(frozen=True)
class CHead:
    """A struct of edgecnn.h that describes the outputs, with its members by name."""

    struct: str
    members: Dict[str, object]
