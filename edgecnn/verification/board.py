"""Whether another machine's outputs are a bundle's reference outputs, as far as kernels allow."""

from collections.abc import Iterator
from dataclasses import dataclass

from edgecnn.board.manifest import Manifest, OutputCheck
from edgecnn.board.spec import Precision
from edgecnn.core.errors import EdgeCNNError
from edgecnn.remote.engine import BoardEngine
from edgecnn.verification.sqnr import EXACT_DB, SCORE_ERROR, Comparison, Runs, compare
from edgecnn.verification.thresholds import THRESHOLD_DB

_ENOUGH_DB = {Precision.FP32: 50.0, Precision.FP16: 25.0, Precision.INT8: 15.0}
# Two right kernels that round differently can each be as far from float as the export was, which
# costs 3 dB, and one image strays from the average of many. One channel of it strays further.
_MARGIN_DB, _CHANNEL_MARGIN_DB = 9.0, 6.0
_LEAST_DB = 1.0  # an output of all zeros scores 0


@dataclass(frozen=True)
class Finding:
    """One part or channel. `needed_db` is None where its error is harmless at any level."""

    name: str
    snr_db: float
    needed_db: float | None

    @property
    def wrong(self) -> bool:
        return self.needed_db is not None and self.snr_db < self.needed_db


def check_reference(engine: BoardEngine) -> float:
    """The worst part's signal-to-noise against the stored reference. Raises if any is wrong."""
    manifest, info = engine.bundle.manifest, engine.info
    stored, actual = (
        [
            tensor.decode(x)[None].astype("f4")
            for tensor, x in zip(manifest.outputs, side, strict=True)
        ]
        for side in (engine.bundle.reference()[1], engine.first)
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


def findings(manifest: Manifest, stored: Runs, outputs: Runs) -> Iterator[Finding]:
    """One for each part, and one for each part's worst channel if that is wrong."""
    checks = {c.name: c for c in manifest.verification.outputs} if manifest.verification else {}
    enough = _ENOUGH_DB[manifest.precision]
    for [part] in compare(manifest, stored, outputs):
        check = checks.get(part.view.name)
        if check and manifest.precision.integer and _within_rounding(part, check):
            yield Finding(part.view.name, part.judged_db, None)
            continue
        needed = min(enough, check.snr_db - _MARGIN_DB) if check else enough
        weak = check is not None and part.view.part.guessed and check.snr_db < THRESHOLD_DB
        yield Finding(part.view.name, part.judged_db, needed if weak else max(needed, _LEAST_DB))
        if check and check.worst_channel_snr_db is not None:
            needed = min(needed, check.worst_channel_snr_db - _MARGIN_DB)
        channel = Finding(*part.worst_channel(), needed - _CHANNEL_MARGIN_DB)
        if channel.wrong:
            yield channel


def _within_rounding(part: Comparison, check: OutputCheck) -> bool:
    """One image's scores may hang on one value, which can move as far as any did at export."""
    if not part.may_be_quiet or part.max_error > max(2 * check.max_error, SCORE_ERROR):
        return False
    return part.snr_db >= _LEAST_DB or not part.informative.any()


def best_reference(manifest: Manifest, outputs: Runs, simulated: Runs) -> int:
    """The input to keep as the reference. Another right kernel must pass on it, and the simulation
    is one. Then it has the most confident scores, since only those show when they are lost."""

    def merit(index: int) -> tuple[bool, int, float]:
        ours, theirs = ([y[index : index + 1] for y in side] for side in (outputs, simulated))
        found = list(findings(manifest, ours, theirs))
        margins = (x.snr_db - x.needed_db for x in found if x.needed_db is not None)
        informative = sum(int(part.informative.sum()) for [part] in compare(manifest, ours, ours))
        return not any(x.wrong for x in found), informative, min(margins, default=EXACT_DB)

    return max(range(len(outputs[0])), key=merit)
