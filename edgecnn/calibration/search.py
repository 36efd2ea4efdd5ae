"""The steps of a calibration. An estimate proposes each, and it is kept only if the error falls."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import torch

from edgecnn.calibration.channels import rescale
from edgecnn.calibration.correct import corrected_layers
from edgecnn.calibration.effort import Effort
from edgecnn.calibration.equalise import choose_factors
from edgecnn.calibration.gradients import Measure, Probe
from edgecnn.calibration.learn import affordable_steps, learn
from edgecnn.calibration.ranges import best_scales, covering_scales
from edgecnn.calibration.scheme import Affine, Form, Quantisation
from edgecnn.calibration.statistics import observe
from edgecnn.calibration.survey import Survey, surveyed
from edgecnn.calibration.thrift import worth_opening
from edgecnn.calibration.trial import Candidate, Trial, least, set_aside
from edgecnn.calibration.unseen import widened
from edgecnn.calibration.variants import variants
from edgecnn.calibration.weights import nearest_layers
from edgecnn.core.arrays import Array, Feed

# A form with the gates of those sections open, or else of all. None if there are no gates.
Opener = Callable[[Collection[str] | None], Form | None]

_WORTH_FEWER_OPERATORS = 1.25  # of the error with them all
_WORTH_MORE_OPERATORS = 0.9  # of the error without them
_VARIANTS_ASIDE = 4  # for each image: close results need more images to tell them apart


def search(form: Form, opened: Opener, probe: Probe, effort: Effort, generated: bool) -> Candidate:
    """A longer search on `generated` images would only fit them better, and not the real ones."""
    images, measure = probe
    fitting, aside = set_aside(images)
    trial = Trial(form.graph, aside, measure)
    first = _Search(images, Probe(fitting, measure), trial, effort.start or effort, generated)
    found = first.run(form, opened)
    if not effort.start or generated:
        return found
    trial = Trial(form.graph, variants(aside, _VARIANTS_ASIDE * len(aside)), measure)
    every, more = (
        variants(x, max(effort.ranges, effort.weights, len(x))) for x in (images, fitting)
    )
    brief = replace(effort, weights=effort.start.weights)
    further = _Search(every, Probe(more, measure), trial, brief, False)
    found = further.refine(trial.run(found.form, found.quantisation))
    return _with_learning(found, fitting, trial, effort, measure)


def _with_learning(
    start: Candidate, images: Sequence[Feed], trial: Trial, effort: Effort, measure: Measure
) -> Candidate:
    """The weights are fitted on more images first, and learning starts from that fit."""
    form, scales = start.form, start.quantisation.tensors
    steps = affordable_steps(form, effort.steps, effort.work)
    sample, fitted = variants(images, effort.weights), dict[str, Array]()
    layers = corrected_layers(form, scales, sample, effort, fitted if steps else None)
    best = least(start, trial.run(form, Quantisation(scales, layers)))
    lessons = Probe(variants(images, steps), measure)
    if not steps or not (learned := learn(form, scales, fitted, lessons)):
        return best
    form, scales = learned.form, learned.scales
    layers = corrected_layers(form, scales, sample, effort, start=learned.weights)
    return least(best, trial.run(form, Quantisation(scales, layers)))


def nearest(form: Form, scales: dict[str, Affine]) -> Quantisation:
    return Quantisation(scales, nearest_layers(*form, scales))


@dataclass(frozen=True)
class _Search:
    """Extremes come from all of `_images`, and every other choice from `_fitting`."""

    _images: Sequence[Feed]
    _fitting: Probe
    _trial: Trial
    _effort: Effort
    _wide: bool

    def run(self, form: Form, opened: Opener) -> Candidate:
        plain = surveyed(form, self._images, self._effort.ranges)
        unequalised = self._covered(plain)
        survey = self._equalised(plain)
        start = self._covered(survey)
        if gated := self._opened(opened(None)):
            if gated[1].error < _WORTH_MORE_OPERATORS * least(start, unequalised).error:
                survey, start = self._thrifty(least(start, unequalised), gated, opened)
            del gated
        best = self._finished(survey, start)
        if best.error >= unequalised.error:  # equalising has yet to show that it helps
            best = least(self._finished(plain, unequalised), best)
        extremes = self._with_room(form, covering_scales(form.scheme, plain.extents))
        return least(self._trial.run(form, nearest(form, extremes)), best)

    def refine(self, start: Candidate) -> Candidate:
        """The same steps once more, on this search's images."""
        survey = self._equalised(surveyed(start.form, self._images, self._effort.ranges))
        return least(start, self._finished(survey, self._covered(survey)))

    def _opened(self, form: Form | None) -> tuple[Survey, Candidate] | None:
        if form is None:
            return None
        survey = self._equalised(surveyed(form, self._images, self._effort.ranges))
        return survey, self._covered(survey)

    def _thrifty(
        self, closed: Candidate, every: tuple[Survey, Candidate], opened: Opener
    ) -> tuple[Survey, Candidate]:
        """With only the gates open that matter, if the measured error bears that out."""
        probe = self._fitting.first(self._effort.equalise)
        some = self._opened(opened(worth_opening(closed, every[1], probe)))
        return some if some and some[1].error <= _WORTH_FEWER_OPERATORS * every[1].error else every

    def _equalised(self, survey: Survey) -> Survey:
        (graph, scheme), channels = survey.form, survey.channels
        factors = choose_factors(survey, self._fitting.first(self._effort.equalise))
        graph = rescale(graph, channels, factors)
        useful = {
            name: extent.divided(torch.tensor(factors[channels.ids[name]]))
            for name, extent in survey.useful.items()
        }
        constants = dict.fromkeys(graph.constants.keys() & scheme.tensors, ())
        useful |= observe(graph, constants, [], "Calibrating")
        return replace(survey, form=Form(graph, scheme), useful=useful)

    def _covered(self, survey: Survey) -> Candidate:
        """With float weights, as are all candidates until their scales are settled."""
        scales = covering_scales(survey.form.scheme, survey.useful)
        return self._trial.run(survey.form, Quantisation(scales))

    def _finished(self, survey: Survey, start: Candidate) -> Candidate:
        form, effort, images = survey.form, self._effort, self._fitting.images
        proposed = best_scales(survey, self._fitting.first(effort.ranges))
        scales = self._with_room(form, self._trial.sift(start, proposed).quantisation.tensors)
        plain, sample = self._trial.run(form, nearest(form, scales)), images[: effort.weights]
        layers = corrected_layers(form, scales, sample, effort)
        return least(plain, self._trial.run(form, Quantisation(scales, layers)))

    def _with_room(self, form: Form, scales: dict[str, Affine]) -> dict[str, Affine]:
        return widened(*form, scales) if self._wide else scales
