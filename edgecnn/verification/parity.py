"""Parity: whether a file computes what its simulation does, and at which layers it departs.

Two right kernels that differ in one rounding drift apart through a deep network, until they are as
far from each other as from float. So the two are never required to match. The file must be about
as close to the source as the simulation is, and must have no systematic error.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from edgecnn.board.engine import Engine
from edgecnn.board.spec import Precision
from edgecnn.calibration.images import Images, run_all
from edgecnn.calibration.scheme import Plan
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor
from edgecnn.verification.errors import ArithmeticMismatch, listed
from edgecnn.verification.evidence import simulate
from edgecnn.verification.significance import sign_test
from edgecnn.verification.sqnr import NEAR_TIES, Comparison, compare, energy, has_channel_scales

# Noise under this level is that of the kernels, such as the order of a sum or a table's size.
KERNEL_DB = {Precision.FP32: 66.0, Precision.FP16: 40.0, Precision.INT8: 40.0}

_PART_EXCESS, _CHANNEL_EXCESS, _GROSS_EXCESS = 4, 10, 100  # times the simulation's noise
_WORSE = 2  # an image counts for one side if the other has this much more noise
_BY_CHANCE = 0.02
_STANDARD_ERRORS = 6
_FAINT_IMAGE = 0.1  # of the usual energy
_LEAST_SCALE_ERROR, _LEAST_OFFSET = 0.02, 0.01  # of the values' size
# A rounding that every image shares is systematic too, but only as large as a share of the noise.
_SCALE_IN_NOISE, _OFFSET_IN_NOISE, _CHANNEL_ALLOWANCE = 0.2, 0.5, 2
_OFFSET_IN_STEPS = 0.75  # kernels may break ties, or truncate, in one direction

_IMAGES = 8


Load = Callable[[Graph], AbstractContextManager[Engine]]  # writes a file, and opens it


def difference(actual: Comparison, expected: Comparison, kernel_db: float) -> str | None:
    """How `actual` departs from `expected`, if it does. Both have the source as reference."""
    if not expected.finite:
        return None
    if not actual.finite:
        return f"'{actual.view.name}' is NaN or infinite"
    if actual.view.tensor.integer:
        return _more_changes(actual, expected)
    return _excess_noise(actual, expected, kernel_db) or _systematic_error(actual, expected)


def _more_changes(actual: Comparison, expected: Comparison) -> str | None:
    """An index is right or wrong, and any kernel may decide a near tie the other way."""
    allowed = _PART_EXCESS * (1 - expected.equal) + NEAR_TIES + 1 / actual.reference.size
    if 1 - actual.equal <= allowed:
        return None
    return (
        f"'{actual.view.name}' keeps {actual.equal:.1%} of its values, where its arithmetic should "
        f"keep {expected.equal:.1%}"
    )


def _excess_noise(actual: Comparison, expected: Comparison, kernel_db: float) -> str | None:
    view, source = actual.view, actual.reference
    share, rounding = 10 ** (-kernel_db / 10), _rounding(expected)
    floor = view.scale(source) ** 2 * share * source[0].size + rounding.sum()
    if _noisier(actual, actual.noise.sum(1), expected.noise.sum(1) + floor, _PART_EXCESS):
        return (
            f"'{view.name}' reaches {actual.snr_db:.1f} dB, where its arithmetic should give "
            f"{expected.snr_db:.1f} dB"
        )
    # Channels are many, so the chance of one's being unlucky is kept down by the others' noise.
    floors = view.channel_scales(source) ** 2 * share * source.shape[2] + rounding
    typical = expected.noise.mean(0)
    usual = (
        np.median(typical) if has_channel_scales(source) else np.maximum(typical, typical.mean())
    )
    allowed = expected.noise + floors + usual
    for channel in np.flatnonzero(actual.noise.sum(0) > _CHANNEL_EXCESS * allowed.sum(0)):
        noise = actual.noise[:, channel]
        if _noisier(actual, noise, allowed[:, channel], _CHANNEL_EXCESS):
            errors = [
                math.sqrt(c.noise[:, channel].sum() / source[:, 0].size) for c in (actual, expected)
            ]
            return (
                f"'{view.channel_name(int(channel))}' is off by {errors[0]:.2g} on average, where "
                f"its arithmetic should give {errors[1]:.2g}"
            )
    return None


def _rounding(expected: Comparison) -> Array:
    """Each channel's noise in an image if its int8 values were rounded anew. Zeros stay exact."""
    stored = np.count_nonzero(expected.actual, (0, 2)) / len(expected)
    return np.asarray(expected.view.step() ** 2 / 12 * np.maximum(stored, 1))


def _noisier(actual: Comparison, noise: Array, allowed: Array, excess: float) -> bool:
    """From each image's noise. One unlucky image proves nothing, unless it is far off."""
    all_but_worst = noise.sum() - noise.max()
    if (all_but_worst if actual.may_be_quiet else noise.sum()) > _GROSS_EXCESS * allowed.sum():
        return True
    if all_but_worst * len(noise) <= excess * allowed.sum() * (len(noise) - 1):
        return False
    worse, better = noise > _WORSE * allowed, allowed > _WORSE * noise + _WORSE * allowed.min()
    return sign_test(int(worse.sum()), int(better.sum()), len(noise), _BY_CHANCE)


def _systematic_error(actual: Comparison, expected: Comparison) -> str | None:
    """An error of scale or an offset, in the whole part or in one channel. Noise hides neither."""
    view, source = actual.view, actual.reference
    whole = [x.reshape(len(x), 1, -1) for x in (actual.actual, expected.actual)]
    scale, noise = np.array([view.scale(source)]), expected.noise.mean(0) / source.shape[2]
    if found := _biased_channel(
        whole[0], whole[1], scale, np.sqrt(noise.mean(keepdims=True)), view.step()
    ):
        return f"'{view.name}' {found[1]}"
    if source.shape[1] == 1 or not has_channel_scales(source):
        return None
    scales, errors = view.channel_scales(source), np.sqrt(noise) * _CHANNEL_ALLOWANCE
    found = _biased_channel(actual.actual, expected.actual, scales, errors, view.step())
    return None if found is None else f"'{view.channel_name(found[0])}' {found[1]}"


def _biased_channel(
    actual: Array, expected: Array, scales: Array, noise: Array, step: float
) -> tuple[int, str] | None:
    """The first channel that is steadily off, and how. `scales` and `noise` are RMS values."""
    # Energies, since a regression of one noisy side on the other would always come out low.
    ours, theirs = energy(actual), energy(expected)
    # Images differ in strength, which is no scatter of the scale. A faint one says little about it.
    strengths = ours + theirs + 2 * _FAINT_IMAGE * scales**2 * actual.shape[2]
    ratios = np.divide(ours - theirs, strengths, np.zeros_like(ours), where=strengths > 0)
    least = np.maximum(_LEAST_SCALE_ERROR * scales, _SCALE_IN_NOISE * noise).clip(
        _OFFSET_IN_STEPS * step
    )
    for channel in np.flatnonzero(_consistent(ratios * scales, least))[:1]:
        found, wanted = ours[:, channel].sum(), theirs[:, channel].sum()
        size = f"{math.sqrt(found / wanted):.0%} of the size" if wanted else "not the zeros"
        return int(channel), f"is {size} that its arithmetic should give"
    shift = (actual - expected).mean(2, np.float64)
    least = np.maximum(_LEAST_OFFSET * scales, _OFFSET_IN_NOISE * noise)
    for channel in np.flatnonzero(_consistent(shift, least.clip(_OFFSET_IN_STEPS * step)))[:1]:
        offset = shift[:, channel].mean()
        return int(channel), f"is shifted by {offset:+.2g} from what its arithmetic should give"
    return None


def _consistent(effects: Array, least: Array) -> Array:
    """For each channel, whether the images' mean effect is over `least`, and beyond chance."""
    mean, error = np.abs(effects.mean(0)), effects.std(0, ddof=1) / math.sqrt(len(effects))
    return np.asarray((mean > least + error) & (mean > _STANDARD_ERRORS * error))


def located(error: ArithmeticMismatch, nodes: Sequence[Node]) -> ArithmeticMismatch:
    where = f"The error arises in {listed(node.layer for node in nodes)}. " if nodes else ""
    return ArithmeticMismatch(error.output, error.finding, where)


def suspects(
    error: ArithmeticMismatch, graph: Graph, plan: Plan, images: Images, load: Load
) -> list[Node]:
    """By bisection over files that end early: before a layer with weights, where every target
    stores a tensor anyway. There are none if such a file cannot be written."""
    whole = _up_to(graph, graph.outputs[error.output])
    ends = [n.inputs[0] for n in whole.nodes if n.weighted and n.inputs[0] in whole.producers()]
    ends = list(dict.fromkeys(ends))

    def departs(end: str) -> bool:
        part = _up_to(graph, end)
        some = images[:_IMAGES]
        with load(part) as engine:
            manifest, both = engine.bundle.manifest, (Executor(part), engine.infer)
            runs = [run_all(run, some, "Looking for the fault") for run in both]
        [(exported, simulated)] = compare(manifest, *runs, simulate(part, plan, some).outputs)
        return difference(exported, simulated, KERNEL_DB[manifest.precision]) is not None

    try:
        first = bisect_left(ends, True, key=departs)
    except EdgeCNNError:
        return []
    sound = {node for end in ends[max(first - 1, 0) : first] for node in _up_to(graph, end).nodes}
    faulty = _up_to(graph, ends[first]) if first < len(ends) else whole
    found = [node for node in faulty.nodes if node not in sound and node.op != "Quantize"]
    return found or list(faulty.nodes[-1:])


def _up_to(graph: Graph, tensor: str) -> Graph:
    return graph.ending_at({f"{tensor}.end": tensor})
