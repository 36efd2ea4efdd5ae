"""Two runs of a model, compared in one part of one output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgecnn.board.manifest import Manifest
from edgecnn.core.arrays import Array
from edgecnn.verification.measure import CONFIDENT, EXACT_DB, View, decibels, energy, every_view

Runs = Sequence[Array]  # one array per output, with the images along a new first axis

NEAR_TIES = 0.02  # the share of an output's indices that right kernels may disagree on
SCORE_ERROR = 0.02  # a score that is this close changes no answer


@dataclass(frozen=True)
class Comparison:
    """`reference` and `actual` are [images, channels, values]."""

    view: View
    reference: Array
    actual: Array

    def __len__(self) -> int:
        return len(self.reference)

    def __getitem__(self, images: slice | Array) -> "Comparison":
        return Comparison(self.view, self.reference[images], self.actual[images])

    @cached_property
    def signal(self) -> Array:
        return energy(self.reference)

    @cached_property
    def noise(self) -> Array:
        """For each image and channel. What is not finite is infinitely wrong."""
        with np.errstate(invalid="ignore", over="ignore"):
            noise = energy(self.actual - self.reference)
        return np.where(np.isfinite(noise), noise, np.inf)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.noise).all())

    @cached_property
    def max_error(self) -> float:
        return float(np.abs(self.actual - self.reference).max())

    @property
    def equal(self) -> float:
        """The share of the values that are the same."""
        return float(np.mean(self.actual == self.reference))

    @cached_property
    def may_be_quiet(self) -> bool:
        return self.view.may_be_quiet(self.reference)

    @property
    def harmless(self) -> bool:
        """Scores that stay near zero may have any signal to noise, and yet be right."""
        return self.may_be_quiet and self.max_error <= SCORE_ERROR

    @cached_property
    def telling(self) -> Array:
        """For each image, whether it has anything to compare. Most scores say "nothing here"."""
        if not self.may_be_quiet or self.view.head.always_answers:
            return np.ones(len(self), bool)
        peaks = (np.abs(x).max((1, 2)) for x in (self.reference, self.actual))
        return np.asarray(np.maximum(*peaks) >= CONFIDENT)

    @property
    def snr_db(self) -> float:
        return decibels(float(self.signal.sum()), float(self.noise.sum()))

    @property
    def judged_db(self) -> float:
        """As `snr_db`, except that quiet scores are held to the size of a confident one."""
        signal = self.view.scale(self.reference) ** 2 * self.reference.size
        return decibels(signal, float(self.noise.sum()))

    def worst_channel(self) -> tuple[str, float]:
        """Its name, and its signal to noise on its own scale."""
        signal = self.view.channel_scales(self.reference) ** 2 * self.reference[:, 0].size
        if not signal.all():
            return self.view.name, self.judged_db if self.noise.any() else EXACT_DB
        noise = self.noise.sum(0)
        worst = int((noise / signal).argmax())
        return self.view.channel_name(worst), decibels(signal[worst], noise[worst])


def compare(manifest: Manifest, reference: Runs, *others: Runs) -> Iterator[list[Comparison]]:
    """For each part of each output, each of `others` against `reference`."""
    for index, view in every_view(manifest):
        values = view.of(reference[index])
        yield [Comparison(view, values, view.of(other[index])) for other in others]
