"""Where an export's error arises, and what to try."""

from collections.abc import Iterable

from edgecnn.board.manifest import KEPT, Manifest
from edgecnn.core.errors import first_few, option

_MOST_LAYERS = 3
_ENOUGH_IMAGES = 90  # what is left of a hundred after some are held out


def listed(layers: Iterable[str]) -> str:
    names = [f"'{name}'" for name in dict.fromkeys(layers) if name] or ["the model itself"]
    return first_few(names, _MOST_LAYERS)


def advice(manifest: Manifest) -> str:
    """For an export whose rounding costs too much."""
    calibration = manifest.calibration
    if calibration is None or calibration.effort == KEPT:
        return f" Use a higher {option('precision')}."
    worst = [
        f"'{error.layer}' ({share:.0%})"
        for error in calibration.errors[:_MOST_LAYERS]
        if (share := error.weights + error.activations) >= 0.01
    ]
    steps = []
    if calibration.generated or calibration.images < _ENOUGH_IMAGES:
        steps.append(f"give {option('calib')} a hundred or more images like the real ones")
    if calibration.effort != "best":
        steps.append(
            f"use {option('effort', 'default' if calibration.effort == 'fast' else 'best')}"
        )
    if calibration.mixed_precision is None:
        steps.append(
            f"let {option('eval', 'DATA')} {option('max_drop', 'POINTS')} keep the worst layers "
            "in float"
        )
    steps.append(f"use a higher {option('precision')}")
    where = f"\nThe error arises most in {', '.join(worst)}." if worst else ""
    return f"{where}\nTo lessen it, {'; or '.join(steps)}."
