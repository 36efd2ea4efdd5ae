"""The ways in which an export fails its checks. Imports no framework."""

from collections.abc import Iterable

from edgecnn.core.errors import EdgeCNNError, first_few, option

MIN_AGREEMENT = 0.75


class VerificationError(EdgeCNNError):
    """The exported model does not compute what the source model does."""


class TooInexact(VerificationError):
    """Rounding costs too much. The export adds what would help, since that depends on its options.

    `accepting` is a `min_agreement` that would let it pass.
    """

    def __init__(self, finding: str, accepting: float | None = None) -> None:
        super().__init__(finding)
        self.accepting = accepting


class ArithmeticMismatch(VerificationError):
    """The runtime's `output` differs from a simulation of the same numbers, as `finding` says."""

    def __init__(self, output: str, finding: str, where: str = "") -> None:
        super().__init__(
            f"{finding} {where}This is a fault in the conversion or the runtime, so please report "
            f"it. Another {option('precision')} or {option('target')} may avoid it."
        )
        self.output, self.finding = output, finding


def listed(layers: Iterable[str]) -> str:
    return first_few(
        [f"'{name}'" for name in dict.fromkeys(layers) if name] or ["the model itself"]
    )
