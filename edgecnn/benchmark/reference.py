"""Whether a machine gives a bundle's reference outputs."""

from collections.abc import Sequence

import numpy as np

from edgecnn.runtime.board.bundle import Bundle
from edgecnn.runtime.board.engines.base import EngineInfo
from edgecnn.runtime.board.errors import EdgeCNNError
from edgecnn.runtime.board.spec import Array
from edgecnn.verification.measure import snr_db

_ENOUGH_DB = {"fp32": 50.0, "fp16": 25.0, "int8": 15.0}
# Two right kernels that round differently can each be as far from float as the export was, which
# costs 3 dB, and one image strays from the average of many.
_MARGIN_DB = 9.0
_LEAST_DB = 1.0  # an output of all zeros scores 0


def unpack_outputs(bundle: Bundle, blobs: Sequence[bytes]) -> list[Array]:
    return [
        np.frombuffer(blob, tensor.dtype).reshape(tensor.stored_shape).copy()
        for tensor, blob in zip(bundle.manifest.outputs, blobs, strict=True)
    ]


def check_reference(bundle: Bundle, outputs: Sequence[Array], info: EngineInfo) -> float:
    """The worst output's signal-to-noise against the stored reference. Raises if it is wrong."""
    manifest = bundle.manifest
    checks = manifest.verification.outputs if manifest.verification else ()
    needed = min([_ENOUGH_DB[manifest.precision], *(c.snr_db - _MARGIN_DB for c in checks)])
    worst, name = min(
        (snr_db(tensor.decode(stored), tensor.decode(output), manifest.head), tensor.name)
        for tensor, stored, output in zip(
            manifest.outputs, bundle.reference()[1], outputs, strict=True
        )
    )
    if worst < (needed := max(needed, _LEAST_DB)):
        raise EdgeCNNError(
            f"{info.runtime} {info.version} gives the wrong '{name}' for the bundle's reference "
            f"input: {worst:.1f} dB from the stored output, where {needed:.0f} dB is needed. "
            "Export for the entry that `edgecnn doctor` names for this machine, or upgrade its "
            "runtime."
        )
    return round(worst, 1)
