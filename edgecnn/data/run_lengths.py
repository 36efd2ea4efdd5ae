"""COCO's run-length masks, through pycocotools."""

from typing import Any

import numpy as np

from edgecnn.core.arrays import Array
from edgecnn.core.errors import require


def decode(runs: dict[str, Any]) -> Array:
    return np.asarray(require("pycocotools.mask", "eval").decode(_packed(runs)))


def encode(mask: Array) -> dict[str, Any]:
    runs = require("pycocotools.mask", "eval").encode(np.asfortranarray(mask))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


def extent(runs: dict[str, Any]) -> list[float]:
    """x, y, width and height."""
    return list(require("pycocotools.mask", "eval").toBbox(_packed(runs)).tolist())


def _packed(runs: dict[str, Any]) -> Any:
    if isinstance(runs["counts"], str):
        return runs
    return require("pycocotools.mask", "eval").frPyObjects(runs, *runs["size"])
