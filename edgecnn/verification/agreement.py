"""How often an export gives the source model's answers, and what a few images can show of that."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgecnn.board.manifest import Manifest
from edgecnn.board.spec import Preprocessing
from edgecnn.runtime.answers import Outputs
from edgecnn.runtime.heads import head_of
from edgecnn.verification.significance import at_most

Pair = tuple[Outputs, Outputs]  # for one image, from the source and from the export
Judging = Callable[[Outputs, Outputs, Preprocessing], tuple[bool, ...]]

FEW_IMAGES = 20  # under which one image moves a percentage by more than five points
_BY_CHANCE = 0.02
_CLASS_BY_CHANCE = 0.005  # for all the classes together


@dataclass
class Agreement:
    """So many of the `answers` are the `same`. They come from `images`, each with one or more."""

    same: int = 0
    answers: int = 0
    images: int = 0

    @staticmethod
    def of(judge: Judging, pairs: Iterable[Pair], manifest: Manifest) -> "Agreement":
        found = Agreement()
        for pair in pairs:
            found.add([x for row in _rows(pair, manifest) for x in judge(*row, manifest.frame)])
        return found

    def add(self, image: Any) -> None:
        """Whether each answer to one image is the same."""
        self.same += int(np.sum(image))
        self.answers += len(image)
        self.images += bool(len(image))

    @property
    def share(self) -> float | None:
        return self.same / self.answers if self.answers else None

    def is_under(self, rate: float) -> bool:
        return self.same < rate * self.answers - 1e-9

    def shown_under(self, rate: float, chance: float = _BY_CHANCE) -> bool:
        return at_most(self._agreeing(), self.images, rate) <= chance

    def shown_over(self, rate: float) -> bool:
        return rate <= 0 or 1 - at_most(self._agreeing() - 1, self.images, rate) <= _BY_CHANCE

    def _agreeing(self) -> int:
        """The answers for one image stand or fall together, so an image counts once."""
        return round((self.share or 0) * self.images)

    def __str__(self) -> str:
        """To go before a noun. A few images give a count, and no percentage."""
        if self.images < FEW_IMAGES:
            return f"{self.same} of {self.answers}"
        return f"{100 * self.same // self.answers}% of the"


@dataclass
class Tally:
    """The agreement of all answers, and of each class on its own, over the images `seen`."""

    manifest: Manifest
    pooled: Agreement = field(default_factory=Agreement)
    classes: defaultdict[int, Agreement] = field(default_factory=lambda: defaultdict(Agreement))
    seen: int = 0

    def add(self, pair: Pair) -> None:
        head, frame = head_of(self.manifest.head), self.manifest.frame
        rows = list(_rows(pair, self.manifest))
        self.pooled.add([same for row in rows for same in head.agrees(*row, frame)])
        classes, kept = np.hstack([head.kept_by_class(*row, frame) for row in rows])
        for index in np.unique(classes).tolist():
            self.classes[index].add(kept[classes == index])
        self.seen += 1

    def weakest(self, rate: float) -> int | None:
        """The class that is furthest under `rate`, if it fares worse than the others beyond chance.

        Among many classes, some lose their few images by bad luck alone.
        """
        judged = sum(found.images > 1 for found in self.classes.values())
        images = sum(found.images for found in self.classes.values())
        kept = sum((found.share or 0) * found.images for found in self.classes.values())

        def is_weak(found: Agreement) -> bool:
            if found.images < 2 or not found.is_under(rate):
                return False
            others = (kept - (found.share or 0) * found.images + 1) / (images - found.images + 2)
            return found.shown_under(max(others, rate), _CLASS_BY_CHANCE / judged)

        weak = (index for index, found in self.classes.items() if is_weak(found))
        return min(weak, key=lambda index: self.classes[index].share or 0, default=None)


def _rows(pair: Pair, manifest: Manifest) -> Iterator[Pair]:
    """The rows of a fixed batch count as one image."""
    if manifest.batch == 1:
        yield pair
        return
    for row in range(manifest.batch):
        source, exported = ([y[row : row + 1] for y in side] for side in pair)
        yield source, exported
