"""Which head a model has. One is taken only on evidence, and without any the outputs stay raw."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgecnn.board.head import HeadSpec
from edgecnn.core.arrays import Array, Feed
from edgecnn.core.errors import EdgeCNNError, UsageError, option
from edgecnn.export.boxes import SenselessBoxes, with_box_form
from edgecnn.export.options import ExportOptions
from edgecnn.frontend.source import Source
from edgecnn.runtime.answers import Labels
from edgecnn.runtime.heads import RAW, head_of, kinds

_PROBES = 4


@dataclass(frozen=True)
class Heads:
    """`sample` gives an input for a seed."""

    source: Source
    sample: Callable[[int], Feed]
    user: ExportOptions
    labels: Labels

    def choose(self) -> tuple[HeadSpec, bool]:
        """Also tells whether nobody confirmed it. The user decides, or else the model's file, or
        else the outputs and the labels."""
        outputs = self._run(self.sample(0))
        if outputs[0].size == (*outputs[0].shape, 0, 0)[1]:  # logits may look like scores, once
            others = (self._run(self.sample(seed)) for seed in range(1, _PROBES))
            outputs = max(outputs, *others, key=lambda ys: np.abs(ys[0] - 0.5).max())
        if found := self._asked(outputs) if self.user.head else self._told(outputs):
            return self._measured(found), False
        return self._measured(self._recognised(outputs)), True

    def _run(self, feed: Feed) -> list[Array]:
        """For one sample of a fixed batch."""
        outputs, batch = self.source.run(feed), (*self.source.shape, 1)[0]
        in_rows = all(y.shape[:1] == (batch,) for y in outputs)
        return [y[:1] for y in outputs] if in_rows else outputs

    def _asked(self, outputs: list[Array]) -> HeadSpec:
        asked = kinds()[str(self.user.head)]
        if found := asked.read(outputs, self.labels):
            return found
        shapes = ", ".join(str(list(output.shape)) for output in outputs)
        specs = (k.read(outputs, self.labels) for k in kinds().values() if k.tasks and k.detects)
        fitting = [spec.kind for spec in specs if spec and self._makes_sense(spec)]
        others = " or ".join(option("head", each) for each in (*fitting, RAW.kind))
        raise EdgeCNNError(
            f"{option('head', asked.name)} needs {asked.layout}, but the model gives {shapes}. "
            f"Use {others}."
        )

    def _told(self, outputs: list[Array]) -> HeadSpec | None:
        """Of the heads for its task, one with as many classes as there are labels comes first."""
        able = (kind for kind in kinds().values() if self.source.task in kind.tasks)
        specs = filter(None, (kind.read(outputs, self.labels) for kind in able))
        return max(specs, key=lambda s: s.classes == len(self.labels or ()), default=None)

    def _recognised(self, outputs: list[Array]) -> HeadSpec:
        """Any vector passes for a head that always answers, so that comes last. Labelled data
        lets it be tried, since its score will tell."""
        ranked = sorted(kinds().values(), key=lambda kind: kind.always_answers)
        specs = [kind.recognise(outputs, self.labels) for kind in ranked]
        if self.user.eval is not None:
            specs += [kind.read(outputs, self.labels) for kind in ranked if kind.always_answers]
        return next(filter(None, specs), RAW)

    def _makes_sense(self, spec: HeadSpec) -> bool:
        try:
            self._measured(spec)
        except SenselessBoxes:
            return False
        except UsageError:  # it only lacks the order
            pass
        return True

    def _measured(self, spec: HeadSpec) -> HeadSpec:
        """With the form of its boxes, unless the head has only one."""
        source, head, order = self.source, head_of(spec), self.user.box_order
        if not (head.detects and head.tasks):
            if order:
                raise UsageError(
                    f"{option('box_order')} does not apply to the head '{spec.kind}'. Leave it "
                    f"out, or give {option('head')}."
                )
            return spec
        spec = replace(spec, traits=tuple(dict.fromkeys((*spec.traits, *source.traits))))
        if not (source.takes_pictures and source.weights.trained):
            return replace(spec, traits=(*spec.traits, "y_first")) if order == "yx" else spec
        pictures = np.asarray(self.sample(0)), np.asarray(self.sample(1))
        return with_box_form(spec, self._run, pictures, order, source.from_tensorflow)
