"""How often a variant of a model answers as the float model does, on pictures with no labels."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from edgecnn.board.manifest import Manifest
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.data.samples import Sample
from edgecnn.runtime.head import Run
from edgecnn.runtime.heads import head_of
from edgecnn.runtime.preprocess import preprocess


class Version(NamedTuple):
    manifest: Manifest
    infer: Callable[[Array], list[Array]]

    def run(self, pixels: Array) -> Run:
        manifest = self.manifest
        outputs = self.infer(preprocess(pixels, manifest.frame).repeat(manifest.batch, 0))
        return Run(head_of(manifest.head), [y[:1] for y in outputs], manifest.frame)


def agreement(reference: Version, variant: Version, samples: Sequence[Sample]) -> tuple[float, int]:
    """The share of the answers, and the number of images that had any."""
    shares = []
    for sample in samples:
        with suppress(EdgeCNNError):  # the export has warned of an image that cannot be read
            first, second = reference.run(pixels := sample.pixels()), variant.run(pixels)
            if same := first.head.agrees_across(first, second, pixels.shape[1::-1]):
                shares.append(np.mean(same))
    if not shares:
        raise EdgeCNNError(
            f"It finds nothing in the {option('calib')} images, so there is nothing to agree on. "
            "Give images with objects in them."
        )
    return float(np.mean(shares)), len(shares)
