"""Post-training quantisation: from a float graph and images to scales and integer weights.

An estimate proposes each change, and it is kept only if the error on the validation images falls.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace

import torch

from edgecnn.calibration import dynamic
from edgecnn.calibration.data_free import synthesised, with_headroom
from edgecnn.calibration.effort import Effort
from edgecnn.calibration.equalisation import choose_factors, worth_of_gains
from edgecnn.calibration.fake_quantisation import (
    Candidate,
    Validation,
    lowest_error,
    validation_split,
)
from edgecnn.calibration.gptq import gptq_layers
from edgecnn.calibration.mixed_precision import cheap_floats
from edgecnn.calibration.observers import (
    Observation,
    best_scales,
    covering_scales,
    observe,
    observe_channels,
)
from edgecnn.calibration.scheme import Affine, Form, Quantisation, Scheme, dynamic_inputs
from edgecnn.calibration.sensitivity import Measure, Probe, Site, noise_sites
from edgecnn.calibration.weights import nearest
from edgecnn.core.arrays import Feed
from edgecnn.graph.channels import rescale
from edgecnn.graph.core import Graph

# A form with gains where they pay, by each section's `worth_of_gains`, or else with all. None if no
# activation needs one.
WithGains = Callable[[Mapping[str, float] | None], Form | None]

_WORTH_FEWER_OPERATORS, _IF_LARGE = 1.25, 1.5  # of the error with them all
_WORTH_MORE_OPERATORS = 0.9  # of the error without them
_LARGE = 2e8  # MACs


def is_large(graph: Graph) -> bool:
    """Whether a little accuracy is worth giving for the time of its export, or of its frames."""
    return sum(map(graph.macs, graph.layers())) > _LARGE


class Calibrator:
    """Chooses all the numbers when it is made. They belong to its `form`, which computes what the
    one given does. `with_gains` gives forms with more operators, which equalise better."""

    def __init__(
        self,
        form: Form,
        images: Sequence[Feed],
        effort: Effort,
        measure: Measure,
        generated: bool = False,
        with_gains: WithGains = lambda worth: None,
    ) -> None:
        self._images, self._effort, self._measure = images, effort, measure
        graph, scheme = form
        if scheme.dynamic and effort.equalise:
            form = dynamic.prepared(form, Probe(images, measure), effort)
        if not scheme.groups and scheme.dynamic and effort.weights:
            self._quantisation = dynamic.rounded(form, Probe(images, measure), effort)
        elif effort.equalise:
            self._images = synthesised(graph, images, measure) if generated else images
            chosen = search(form, with_gains, Probe(self._images, measure), effort, generated)
            form, self._quantisation = chosen.form, chosen.quantisation
        else:
            observed = observe(graph, dict.fromkeys(scheme.tensors, ()), images, "Calibrating")
            self._quantisation = nearest(form, covering_scales(scheme, observed))
        self.form = form

    def quantise(self, part: Scheme | None = None) -> Quantisation:
        """For the whole scheme, or with the weights rounded anew for a part of it."""
        if part is None:
            return self._quantisation
        form, effort = Form(self.form.graph, part), self._effort
        tensors = {name: self._quantisation.tensors[name] for name in part.tensors}
        if not effort.weights:
            return nearest(form, tensors)
        sample = self._images[: effort.weights]
        return Quantisation(
            tensors, gptq_layers(form, tensors, sample, effort), dynamic_inputs(form)
        )

    def with_cheap_floats(self) -> "Calibrator":
        other, (graph, scheme) = copy(self), self.form
        if (part := cheap_floats(graph, scheme, self.sites(self._quantisation))) != scheme:
            other.form, other._quantisation = Form(graph, part), self.quantise(part)
        return other

    def snr_db(self, images: Sequence[Feed]) -> float:
        validation = Validation(self.form.graph, images, self._measure)
        return validation.snr_db(validation.run(self.form, self._quantisation))

    def sites(self, quantisation: Quantisation) -> list[Site]:
        sample, corrected = self._images[-self._effort.diagnose :], bool(self._effort.weights)
        return noise_sites(self.form, quantisation, Probe(sample, self._measure), corrected)


def search(
    form: Form, with_gains: WithGains, probe: Probe, effort: Effort, generated: bool
) -> Candidate:
    """A longer search on `generated` images would only fit them better, and not the real ones."""
    images, measure = probe
    fitting, aside = validation_split(images)
    validation = Validation(form.graph, aside, measure)
    first = _Search(images, Probe(fitting, measure), validation, effort.start or effort, generated)
    found = first.run(form, with_gains)
    if not effort.start or generated:
        return found
    return replace(first, _effort=effort).refine(found)


@dataclass(frozen=True)
class _Search:
    """Extremes come from all of `_images`, and every other choice from `_fitting`."""

    _images: Sequence[Feed]
    _fitting: Probe
    _validation: Validation
    _effort: Effort
    _data_free: bool

    def run(self, form: Form, with_gains: WithGains) -> Candidate:
        plain = observe_channels(form, self._images, self._effort.ranges)
        unequalised = self._covered(plain)
        observation = self._equalised(plain)
        start = self._covered(observation)
        if gated := self._with_gains(with_gains(None)):
            if gated[1].error < _WORTH_MORE_OPERATORS * lowest_error(start, unequalised).error:
                observation, start = self._fewer_gains(
                    lowest_error(start, unequalised), gated, with_gains
                )
            del gated
        best = self._finished(observation, start)
        if best.error >= unequalised.error:  # equalising has yet to show that it helps
            best = lowest_error(self._finished(plain, unequalised), best)
        extremes = self._with_headroom(form, covering_scales(form.scheme, plain.observed))
        return lowest_error(self._validation.run(form, nearest(form, extremes)), best)

    def refine(self, start: Candidate) -> Candidate:
        """The same steps once more, on this search's images."""
        observation = self._equalised(
            observe_channels(start.form, self._images, self._effort.ranges)
        )
        return lowest_error(start, self._finished(observation, self._covered(observation)))

    def _with_gains(self, form: Form | None) -> tuple[Observation, Candidate] | None:
        if form is None:
            return None
        observation = self._equalised(observe_channels(form, self._images, self._effort.ranges))
        return observation, self._covered(observation)

    def _fewer_gains(
        self, plain: Candidate, every: tuple[Observation, Candidate], with_gains: WithGains
    ) -> tuple[Observation, Candidate]:
        """With only the gains that matter, if the measured error bears that out. A large model is
        worth a second try, with more of them."""
        worth = worth_of_gains(plain, every[1], self._fitting.first(self._effort.equalise))
        large = is_large(plain.form.graph)
        allowed = (_IF_LARGE if large else _WORTH_FEWER_OPERATORS) * every[1].error
        for times in (1, 2) if large else (1,):
            some = self._with_gains(with_gains({name: times * x for name, x in worth.items()}))
            if some and some[1].error <= allowed:
                return some
        return every

    def _equalised(self, observation: Observation) -> Observation:
        (graph, scheme), channels = observation.form, observation.channels
        factors = choose_factors(observation, self._fitting.first(self._effort.equalise))
        graph = rescale(graph, channels, factors)
        useful = {
            name: seen.divided(torch.tensor(factors[channels.ids[name]]))
            for name, seen in observation.useful.items()
        }
        constants = dict.fromkeys(graph.constants.keys() & scheme.tensors, ())
        useful |= observe(graph, constants, [], "Calibrating")
        return replace(observation, form=Form(graph, scheme), useful=useful)

    def _covered(self, observation: Observation) -> Candidate:
        """With float weights, as are all candidates until their scales are settled."""
        scales = covering_scales(observation.form.scheme, observation.useful)
        return self._validation.run(observation.form, Quantisation(scales))

    def _finished(self, observation: Observation, start: Candidate) -> Candidate:
        form, effort, images = observation.form, self._effort, self._fitting.images
        if is_large(form.graph) and self._validation.snr_db(start) >= effort.ample_db:
            effort = effort.halved()
        proposed = best_scales(observation, self._fitting.first(effort.ranges))
        scales = self._with_headroom(
            form, self._validation.improved(start, proposed).quantisation.tensors
        )
        plain, sample = self._validation.run(form, nearest(form, scales)), images[: effort.weights]
        layers = gptq_layers(form, scales, sample, effort)
        return lowest_error(plain, self._validation.run(form, Quantisation(scales, layers)))

    def _with_headroom(self, form: Form, scales: dict[str, Affine]) -> dict[str, Affine]:
        return with_headroom(*form, scales) if self._data_free else scales
