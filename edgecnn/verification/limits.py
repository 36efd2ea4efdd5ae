"""The limit that a user may set. Imports no framework, so that a mistake is reported at once."""

from edgecnn.core.errors import UsageError
from edgecnn.core.options import option

MIN_AGREEMENT = 0.75


def check_min_agreement(value: float) -> None:
    if not 0 <= value <= 1:
        raise UsageError(
            f"{option('min_agreement')} is a fraction from 0 to 1, such as 0.6, not {value:g}."
        )
