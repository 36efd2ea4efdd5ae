"""How often an export gives the source model's answers, and what a few images can show of that."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from edgecnn.board.manifest import Manifest
from edgecnn.board.spec import Preprocessing
from edgecnn.runtime.answers import Outputs
from edgecnn.verification.chance import at_most

Pair = tuple[Outputs, Outputs]  # for one image, from the source and from the export
Judging = Callable[[Outputs, Outputs, Preprocessing], tuple[bool, ...]]

_BY_CHANCE = 0.02


@dataclass(frozen=True)
class Agreement:
    """For each image, whether each of its answers agrees. A detector may give none, or many."""

    answers: tuple[tuple[bool, ...], ...]

    @staticmethod
    def of(judge: Judging, pairs: Iterable[Pair], manifest: Manifest) -> "Agreement":
        """The rows of a fixed batch count as one image."""
        rows: Sequence[Any] = (
            [slice(row, row + 1) for row in range(manifest.batch)] if manifest.batch > 1 else [...]
        )

        def answers(*sides: Outputs) -> Iterator[bool]:
            for row in rows:
                source, exported = ([y[row] for y in side] for side in sides)
                yield from judge(source, exported, manifest.frame)

        return Agreement(tuple(tuple(answers(*pair)) for pair in pairs))

    def __add__(self, other: "Agreement") -> "Agreement":
        return Agreement(self.answers + other.answers)

    def first(self, images: int) -> "Agreement":
        return Agreement(self.answers[:images])

    @property
    def images(self) -> int:
        """Those that have an answer."""
        return sum(map(bool, self.answers))

    @property
    def share(self) -> float | None:
        every = [same for image in self.answers for same in image]
        return sum(every) / len(every) if every else None

    def shown_under(self, rate: float) -> bool:
        return at_most(self._agreeing(), self.images, rate) <= _BY_CHANCE

    def shown_over(self, rate: float) -> bool:
        return rate <= 0 or 1 - at_most(self._agreeing() - 1, self.images, rate) <= _BY_CHANCE

    def _agreeing(self) -> int:
        """The answers for one image stand or fall together, so an image counts once."""
        return round((self.share or 0) * self.images)
