"""The steps of a calibration. An estimate proposes each, and it is kept only if the error falls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from edgecnn.calibration.channels import Channels, find_channels, rescale
from edgecnn.calibration.correct import corrected_layers
from edgecnn.calibration.effort import Effort
from edgecnn.calibration.equalise import choose_factors
from edgecnn.calibration.gradients import Measure
from edgecnn.calibration.learn import affordable_steps, learn
from edgecnn.calibration.ranges import best_scales, covering_scales
from edgecnn.calibration.saturation import Bounds, saturations
from edgecnn.calibration.scheme import Affine, Form, Quantisation
from edgecnn.calibration.statistics import Extent, observe
from edgecnn.calibration.trial import Candidate, Trial, least, set_aside
from edgecnn.calibration.unseen import widened
from edgecnn.calibration.variants import Variants
from edgecnn.calibration.weights import nearest_layers
from edgecnn.core.arrays import Array

_WORTH_MORE_OPERATORS = 0.9  # of the error without them
_VARIANTS_ASIDE = 4  # for each image: close results need more images to tell them apart


def search(
    form: Form,
    opened: Form | None,
    images: Sequence[Array],
    effort: Effort,
    measure: Measure,
    generated: bool,
) -> Candidate:
    """A longer search on `generated` images would only fit them better, and not the real ones."""
    fitting, aside = set_aside(images)
    trial = Trial(form.graph, aside, measure)
    first = _Search(images, fitting, trial, effort.start or effort, measure, generated)
    found = first.run(form, opened)
    if not effort.start or generated:
        return found
    trial = Trial(form.graph, Variants(aside, range(_VARIANTS_ASIDE * len(aside))), measure)
    every, more = (
        Variants(x, range(max(effort.ranges, effort.weights, len(x)))) for x in (images, fitting)
    )
    brief = replace(effort, weights=effort.start.weights)
    further = _Search(every, more, trial, brief, measure, False)
    found = further.refine(trial.run(found.form, found.quantisation))
    return _with_learning(found, fitting, trial, effort, measure)


def _with_learning(
    start: Candidate, images: Sequence[Array], trial: Trial, effort: Effort, measure: Measure
) -> Candidate:
    """The weights are fitted on more images first, and learning starts from that fit."""
    form, scales, scheme = start.form, start.quantisation.tensors, start.form.scheme
    steps = affordable_steps(form, effort.steps, effort.work)
    sample, fitted = Variants(images, range(effort.weights)), dict[str, Array]()
    layers = corrected_layers(form.graph, scheme, scales, sample, effort, fitted if steps else None)
    best = least(start, trial.run(form, Quantisation(scales, layers)))
    lessons = Variants(images, range(steps))
    if not steps or not (learned := learn(form, scales, fitted, lessons, measure)):
        return best
    form, scales = learned.form, learned.scales
    layers = corrected_layers(form.graph, scheme, scales, sample, effort, start=learned.weights)
    return least(best, trial.run(form, Quantisation(scales, layers)))


def nearest(form: Form, scales: dict[str, Affine]) -> Quantisation:
    return Quantisation(scales, nearest_layers(form.graph, form.scheme, scales))


@dataclass(frozen=True)
class _Survey:
    """A form's tensors by channel. `useful` is the part of `extents` within the `saturations`."""

    form: Form
    channels: Channels
    extents: dict[str, Extent]
    saturations: dict[str, Bounds]
    useful: dict[str, Extent]


@dataclass(frozen=True)
class _Search:
    """Extremes come from all of `_images`, and every other choice from `_fitting`."""

    _images: Sequence[Array]
    _fitting: Sequence[Array]
    _trial: Trial
    _effort: Effort
    _measure: Measure
    _wide: bool

    def run(self, form: Form, opened: Form | None) -> Candidate:
        plain = self._survey(form)
        unequalised = self._covered(plain)
        survey = self._equalised(plain)
        start = self._covered(survey)
        if opened:
            gated = self._equalised(self._survey(opened))
            other = self._covered(gated)
            if other.error < _WORTH_MORE_OPERATORS * least(start, unequalised).error:
                survey, start = gated, other
        best = self._finished(survey, start)
        if best.error >= unequalised.error:  # equalising has yet to show that it helps
            best = least(self._finished(plain, unequalised), best)
        extremes = self._with_room(form, covering_scales(form.scheme, plain.extents))
        return least(self._trial.run(form, nearest(form, extremes)), best)

    def refine(self, start: Candidate) -> Candidate:
        """The same steps once more, on this search's images."""
        survey = self._equalised(self._survey(start.form))
        return least(start, self._finished(survey, self._covered(survey)))

    def _survey(self, form: Form) -> _Survey:
        graph, scheme, channels = form.graph, form.scheme, find_channels(form.graph)
        names = (*scheme.tensors, *channels.ceilings, *scheme.layers)
        shapes = {name: channels.ids[name].shape for name in names}
        # Channels are sized on other images than the ranges are, which so meet new peaks too.
        split = min(self._effort.ranges, len(self._images) // 2)
        extents = observe(graph, shapes, self._images[split:], "Calibrating")
        others = observe(graph, shapes, self._images[:split], "Calibrating")
        extents |= {name: extents[name].covering(other) for name, other in others.items()}
        flat = saturations(graph, extents)
        useful = extents | {name: extents[name].within(*flat[name]) for name in flat}
        return _Survey(form, channels, extents, flat, useful)

    def _equalised(self, survey: _Survey) -> _Survey:
        graph, scheme, channels = survey.form.graph, survey.form.scheme, survey.channels
        sample = self._fitting[: self._effort.equalise]
        factors = choose_factors(
            graph, scheme, channels, survey.extents, survey.useful, sample, self._measure
        )
        graph = rescale(graph, channels, factors)
        useful = {
            name: extent.divided(torch.tensor(factors[channels.ids[name]]))
            for name, extent in survey.useful.items()
        }
        constants = dict.fromkeys(graph.constants.keys() & scheme.tensors, ())
        useful |= observe(graph, constants, [], "Calibrating")
        return replace(survey, form=Form(graph, scheme), useful=useful)

    def _covered(self, survey: _Survey) -> Candidate:
        """With float weights, as are all candidates until their scales are settled."""
        scales = covering_scales(survey.form.scheme, survey.useful)
        return self._trial.run(survey.form, Quantisation(scales))

    def _finished(self, survey: _Survey, start: Candidate) -> Candidate:
        form, effort, images = survey.form, self._effort, self._fitting
        graph, scheme, sample = form.graph, form.scheme, images[: effort.ranges]
        proposed = best_scales(
            graph, scheme, survey.useful, survey.saturations, sample, self._measure
        )
        scales = self._with_room(form, self._trial.sift(start, proposed).quantisation.tensors)
        plain, sample = self._trial.run(form, nearest(form, scales)), images[: effort.weights]
        layers = corrected_layers(graph, scheme, scales, sample, effort)
        return least(plain, self._trial.run(form, Quantisation(scales, layers)))

    def _with_room(self, form: Form, scales: dict[str, Affine]) -> dict[str, Affine]:
        return widened(form.graph, form.scheme, scales) if self._wide else scales
