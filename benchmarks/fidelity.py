"""How close an export's outputs are to its source's, as one figure."""

import numpy as np

from edgecnn.board.spec import HeadSpec
from edgecnn.core.arrays import Array
from edgecnn.verification.sqnr import decibels


def snr_db(reference: Array, actual: Array, head: HeadSpec) -> float:
    """10·log10(Σ reference² / Σ error²), with the images along the first axis."""
    x, y = (values.astype(np.float64).reshape(len(values), -1) for values in (reference, actual))
    if head.softmax:  # a shift of all logits changes no answer
        x, y = x - x.mean(1, keepdims=True), y - y.mean(1, keepdims=True)
    return decibels(float(np.square(x).sum()), float(np.square(y - x).sum()))
