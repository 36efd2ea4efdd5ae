"""The ways in which an export fails its checks. Imports no framework."""

from edgecnn.core.errors import EdgeCNNError, option

MIN_AGREEMENT = 0.75


class VerificationError(EdgeCNNError):
    """The exported model does not compute what the source model does."""


class ArithmeticMismatch(VerificationError):
    """The runtime's `output` differs from a simulation of the same numbers, as `finding` says."""

    def __init__(self, output: str, finding: str, where: str = "") -> None:
        super().__init__(
            f"{finding} {where}This is a fault in the conversion or the runtime, so please report "
            f"it. Another {option('precision')} or {option('target')} may avoid it."
        )
        self.output, self.finding = output, finding
