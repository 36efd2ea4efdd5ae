"""Comparing what was written with the source model. docs/verification.md has the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgecnn.evaluation.detection import output_agreement
from edgecnn.runtime.board.engines.base import Engine
from edgecnn.runtime.board.errors import EdgeCNNError
from edgecnn.runtime.board.manifest import Manifest, OutputCheck, Verification
from edgecnn.runtime.board.spec import Array, Head
from edgecnn.verification.measure import snr_db, views

Outputs = Sequence[Array]  # one array per output, with the images along a new first axis

_EXACT_DB = 150.0  # stands for no error at all, which JSON cannot hold
_MARGIN_DB = 6.0
# Above these, differences between a runtime's kernels and the simulation outweigh the rounding.
_SIMULATION_CAP_DB = {"fp32": 66.0, "fp16": 40.0, "int8": 30.0}
_NOISY_DB = 10.0
_LOST_FIELD_DB, _LOST_FIELD_ERROR = 6.0, 0.02
_COLLAPSED, _UNSURE = 0.5, 0.9  # agreement of the answers
_FEWEST_FOR_COLLAPSE = 8


class VerificationError(EdgeCNNError):
    """The exported model does not compute what the source model does."""


class ArithmeticMismatch(VerificationError):
    """The runtime's results are much worse than a simulation of the same numbers."""


@dataclass(frozen=True)
class Evidence:
    """The held-out images' outputs: from the source, the simulation and the exported file."""

    source: Outputs
    simulated: Outputs
    exported: Outputs
    runtime: str
    generated: bool


def inference(engine: Engine) -> Callable[[Array], list[Array]]:
    """The model file as a function like the source model: float in, and float out."""
    manifest = engine.bundle.manifest

    def infer(image: Array) -> list[Array]:
        stored = engine.run(manifest.input.encode(image))
        return [tensor.decode(x) for tensor, x in zip(manifest.outputs, stored, strict=True)]

    return infer


def check_simplified(source: Outputs, simplified: Outputs, names: Sequence[str]) -> None:
    """The simulation shares any fault of the graph's rewrites, so those are checked apart."""
    for name, expected, actual in zip(names, source, simplified, strict=True):
        if not np.isfinite(expected).all():
            raise VerificationError(
                f"The source model's '{name}' is NaN or infinite. Check its weights, and that "
                "--scale, --mean and --std are those that it was trained with."
            )
        if expected.shape != actual.shape or snr_db(expected, actual, Head("raw")) < 40:
            raise VerificationError(
                f"'{name}' differs from the source model's before any rounding. If the model uses "
                "random numbers or keeps state between calls, remove that; otherwise this is a "
                "fault in the conversion, so please report it."
            )


def verify(manifest: Manifest, evidence: Evidence) -> Verification:
    """Raises VerificationError for a broken export. A noisy one gets warnings."""
    checks, warnings = [], []
    outputs = zip(
        manifest.outputs, evidence.source, evidence.simulated, evidence.exported, strict=True
    )
    for tensor, source, simulated, exported in outputs:
        _check_alive(tensor.name, source, simulated, exported)
        for view in views(tensor, manifest.head):
            name, (s, m, e) = view.name, map(view.of, (source, simulated, exported))
            check = OutputCheck(
                name,
                round(snr_db(s, e, manifest.head), 2),
                round(snr_db(s, m, manifest.head), 2),
                float(np.abs(e - s).max()),
            )
            _check_faithful(check, manifest, evidence.runtime)
            if tensor.fields:
                _check_field(check, float(np.abs(s).max()))
            if check.snr_db < _NOISY_DB:
                warnings.append(
                    f"'{name}' is noisy, at {check.snr_db:.1f} dB. Measure the cost with --eval."
                )
            checks.append(check)
    kind, agreement = manifest.head.kind, _agreement(manifest, evidence)
    # On generated images, or with random weights, the best answer is often a near tie.
    if agreement is not None and manifest.weights.trained and not evidence.generated:
        warnings += _check_agreement(agreement, kind, len(evidence.source[0]))
    return Verification(
        evidence.runtime,
        len(evidence.source[0]),
        evidence.generated,
        tuple(checks),
        top1_agreement=agreement if kind == "classifier" else None,
        detection_agreement=None if kind == "classifier" else agreement,
        warnings=tuple(warnings),
    )


def _agreement(manifest: Manifest, evidence: Evidence) -> float | None:
    source, exported = evidence.source[0], evidence.exported[0]
    if manifest.head.kind == "raw":
        return None
    if manifest.head.kind != "classifier":
        return output_agreement(source, exported, manifest.head, manifest.preprocessing)
    best = [values.reshape(len(values), -1).argmax(1) for values in (source, exported)]
    return float(np.mean(best[0] == best[1]))


def _check_agreement(agreement: float, kind: str, images: int) -> list[str]:
    subject = "Top-1 agrees" if kind == "classifier" else "The detections agree"
    message = (
        f"{subject} with the source model's only {agreement:.0%} of the time, on {images} images."
    )
    if agreement < _COLLAPSED and images >= _FEWEST_FOR_COLLAPSE:
        raise VerificationError(
            f"{message} Check the preprocessing, calibrate on more images like the real ones, or "
            "use a higher --precision."
        )
    return [f"{message} Measure the cost with --eval."] if agreement < _UNSURE else []


def _check_alive(name: str, source: Array, simulated: Array, exported: Array) -> None:
    if not np.isfinite(exported).all():
        raise VerificationError(
            f"The exported '{name}' is NaN or infinite. Use a higher --precision."
        )
    if (source == source[0]).all():
        raise VerificationError(
            f"The source model's '{name}' is the same for every image. Check its weights and its "
            "preprocessing."
        )
    if (exported == exported[0]).all():
        fault = VerificationError if (simulated == simulated[0]).all() else ArithmeticMismatch
        raise fault(
            f"The exported '{name}' is the same for every image. Calibrate on images like the real "
            "ones, or use a higher --precision."
        )


def _check_faithful(check: OutputCheck, manifest: Manifest, runtime: str) -> None:
    expected = min(check.simulated_snr_db, _SIMULATION_CAP_DB[manifest.precision])
    if check.snr_db >= expected - _MARGIN_DB:
        return
    raise ArithmeticMismatch(
        f"In {runtime}, '{check.name}' reaches {check.snr_db:.1f} dB, where its "
        f"{manifest.precision} arithmetic should give {check.simulated_snr_db:.1f} dB. This is a "
        "fault in the conversion or the runtime; another --precision may avoid it."
    )


def _check_field(check: OutputCheck, peak: float) -> None:
    if check.snr_db < _LOST_FIELD_DB and check.max_error > _LOST_FIELD_ERROR * max(peak, 1):
        raise VerificationError(
            f"'{check.name}' is lost ({check.snr_db:.1f} dB, off by up to {check.max_error:.3g}), "
            "most likely because it shares a tensor with much larger values. Return it as an "
            "output of its own, or use a higher --precision."
        )
