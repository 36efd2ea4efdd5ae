"""From a float graph and images to scales and integer weights.

An estimate proposes each step, and the step is kept only if the measured error falls.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from edgecnn.calibration.channels import Channels, find_channels, rescale
from edgecnn.calibration.correct import corrected_layers
from edgecnn.calibration.effort import Effort
from edgecnn.calibration.equalise import choose_factors
from edgecnn.calibration.gradients import Measure
from edgecnn.calibration.ranges import best_scales, covering_scales
from edgecnn.calibration.saturation import Bounds, saturations
from edgecnn.calibration.scheme import Affine, Quantisation, Scheme
from edgecnn.calibration.sensitivity import Site, noise_sites
from edgecnn.calibration.statistics import Extent, observe
from edgecnn.calibration.trial import Candidate, Form, Trial, least
from edgecnn.calibration.unseen import excited, widened
from edgecnn.calibration.weights import nearest_layers
from edgecnn.graph.core import Graph
from edgecnn.runtime.board.spec import Array

_WORTH_MORE_OPERATORS = 0.9  # of the error without them


class Calibrator:
    """Chooses all the numbers when it is made. They belong to `graph` and `scheme`, which compute
    what the ones given do. `opened` is a form with more operators that equalises better."""

    def __init__(
        self,
        graph: Graph,
        scheme: Scheme,
        images: Sequence[Array],
        effort: Effort,
        measure: Measure,
        generated: bool = False,
        opened: Form | None = None,
    ) -> None:
        self._images, self._effort, self._measure = images, effort, measure
        form = Form(graph, scheme)
        if effort.equalise:
            self._images = excited(graph, images, measure) if generated else images
            chosen = _Search(graph, self._images, effort, measure, generated).run(form, opened)
            form, self._quantisation = chosen.form, chosen.quantisation
        else:
            extents = observe(graph, dict.fromkeys(_names(scheme), ()), images, "Calibrating")
            self._quantisation = _nearest(form, covering_scales(scheme, extents))
        self.graph, self.scheme = form.graph, form.scheme

    def quantise(self, part: Scheme | None = None) -> Quantisation:
        """For the whole scheme, or with the weights rounded anew for a part of it."""
        if part is None:
            return self._quantisation
        graph, effort = self.graph, self._effort
        tensors = {name: self._quantisation.tensors[name] for name in _names(part)}
        if not effort.weights:
            return _nearest(Form(graph, part), tensors)
        sample = self._images[: effort.weights]
        return Quantisation(tensors, corrected_layers(graph, part, tensors, sample, effort))

    def sites(self, quantisation: Quantisation) -> list[Site]:
        sample, corrected = self._images[-self._effort.diagnose :], bool(self._effort.weights)
        return noise_sites(self.graph, self.scheme, quantisation, sample, self._measure, corrected)


@dataclass(frozen=True)
class _Survey:
    """A form's tensors by channel. `useful` is the part of `extents` within the `saturations`."""

    form: Form
    channels: Channels
    extents: dict[str, Extent]
    saturations: dict[str, Bounds]
    useful: dict[str, Extent]


class _Search:
    def __init__(
        self, graph: Graph, images: Sequence[Array], effort: Effort, measure: Measure, wide: bool
    ) -> None:
        self._images, self._effort, self._measure, self._wide = images, effort, measure, wide
        self._trial = Trial(graph, images, measure)

    def run(self, form: Form, opened: Form | None) -> Candidate:
        plain = self._survey(form)
        unequalised = self._covered(plain)
        options = [self._equalised(plain)]
        starts = [self._covered(options[0])]
        if opened:
            survey = self._equalised(self._survey(opened))
            start = self._covered(survey)
            if start.error < _WORTH_MORE_OPERATORS * min(starts[0].error, unequalised.error):
                options, starts = [survey], [start]
        best = self._finished(options[0], starts[0])
        if best.error >= unequalised.error:  # equalising has yet to show that it helps
            best = least(self._finished(plain, unequalised), best)
        extremes = self._with_room(form, covering_scales(form.scheme, plain.extents))
        return least(self._trial.run(form, _nearest(form, extremes)), best)

    def _survey(self, form: Form) -> _Survey:
        graph, scheme, channels = form.graph, form.scheme, find_channels(form.graph)
        names = (*_names(scheme), *channels.ceilings, *scheme.layers)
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
        graph, scheme, channels = survey.form.graph.copy(), survey.form.scheme, survey.channels
        sample = self._trial.fitting[: self._effort.equalise]
        factors = choose_factors(
            graph, scheme, channels, survey.extents, survey.useful, sample, self._measure
        )
        rescale(graph, channels, factors)
        useful = {
            name: extent.divided(torch.tensor(factors[channels.ids[name]]))
            for name, extent in survey.useful.items()
        }
        constants = dict.fromkeys(graph.constants.keys() & _names(scheme), ())
        useful |= observe(graph, constants, [], "Calibrating")
        return replace(survey, form=Form(graph, scheme), useful=useful)

    def _covered(self, survey: _Survey) -> Candidate:
        """With float weights, as are all candidates until their scales are settled."""
        scales = covering_scales(survey.form.scheme, survey.useful)
        return self._trial.run(survey.form, Quantisation(scales, {}))

    def _finished(self, survey: _Survey, start: Candidate) -> Candidate:
        form, effort, images = survey.form, self._effort, self._trial.fitting
        graph, scheme, sample = form.graph, form.scheme, images[: effort.ranges]
        proposed = best_scales(
            graph, scheme, survey.useful, survey.saturations, sample, self._measure
        )
        scales = self._with_room(form, self._trial.sift(start, proposed).quantisation.tensors)
        nearest = self._trial.run(form, _nearest(form, scales))
        layers = corrected_layers(graph, scheme, scales, images[: effort.weights], effort)
        return least(nearest, self._trial.run(form, Quantisation(scales, layers)))

    def _with_room(self, form: Form, scales: dict[str, Affine]) -> dict[str, Affine]:
        return widened(form.graph, form.scheme, scales) if self._wide else scales


def _names(scheme: Scheme) -> list[str]:
    return [name for group in scheme.groups for name in group]


def _nearest(form: Form, scales: dict[str, Affine]) -> Quantisation:
    return Quantisation(scales, nearest_layers(form.graph, form.scheme, scales))
