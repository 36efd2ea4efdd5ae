"""Which files take a picture as its own bytes."""

from dataclasses import replace

from edgecnn.board.manifest import Manifest
from edgecnn.board.spec import Tensor
from edgecnn.runtime.feeds import input_range


def pixel_input(manifest: Manifest) -> Tensor | None:
    """Only where that loses nothing. A float file must also take values between the levels and
    beyond them, and so must one whose pictures are deeper, or are resized without rounding."""
    spec, tensor = manifest.preprocessing, manifest.input
    if not (spec and manifest.precision.integer) or tensor.integer:
        return None
    if spec.depth > 8 or spec.interpolation == "darknet":
        return None
    ends = input_range(spec)
    black, white = (tuple((row.tolist() * 3)[: spec.channels]) for row in ends)
    return replace(tensor, dtype="uint8", channels_last=True, black=black, white=white)
