"""Whether a machine gives a bundle's reference outputs."""

from collections.abc import Sequence

import numpy as np

from edgecnn.runtime.board.bundle import Bundle
from edgecnn.runtime.board.engines.base import EngineInfo
from edgecnn.runtime.board.errors import EdgeCNNError
from edgecnn.runtime.board.spec import Array
from edgecnn.verification.board import findings


def unpack_outputs(bundle: Bundle, blobs: Sequence[bytes]) -> list[Array]:
    return [
        np.frombuffer(blob, tensor.dtype).reshape(tensor.stored_shape).copy()
        for tensor, blob in zip(bundle.manifest.outputs, blobs, strict=True)
    ]


def check_reference(bundle: Bundle, outputs: Sequence[Array], info: EngineInfo) -> float:
    """The worst part's signal-to-noise against the stored reference. Raises if any is wrong."""
    manifest = bundle.manifest
    stored, actual = (
        [tensor.decode(x)[None] for tensor, x in zip(manifest.outputs, side, strict=True)]
        for side in (bundle.reference()[1], outputs)
    )
    found = list(findings(manifest, stored, actual))
    if worst := next((finding for finding in found if finding.wrong), None):
        raise EdgeCNNError(
            f"{info.runtime} {info.version} gives the wrong '{worst.name}' for the bundle's "
            f"reference input: {worst.snr_db:.1f} dB from the stored output, where "
            f"{worst.needed_db:.0f} dB is needed. Export for the entry that `edgecnn doctor` names "
            "for this machine, or upgrade its runtime."
        )
    return round(min(finding.snr_db for finding in found), 1)
