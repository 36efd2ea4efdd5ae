"""Which head a model has."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgecnn.board.head import HeadSpec
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.frontend.source import Source
from edgecnn.runtime.answers import Labels
from edgecnn.runtime.heads import RAW, head_of, kinds
from edgecnn.verification.parts import is_record
from edgecnn.verification.structure import Structure

_PROBES = 4


def choose_head(
    asked: str | None,
    source: Source,
    probe: Callable[[int], list[Array]],
    structures: list[Structure],
    labels: Labels,
) -> tuple[HeadSpec, bool]:
    """Also tells whether it is a guess. The user decides, or else the model's file, or else the
    outputs that `probe` gives and the labels."""
    outputs = probe(0)
    if found := _asked(asked, outputs, labels) if asked else _told(source.task, outputs, labels):
        traits = tuple(dict.fromkeys((*found.traits, *source.traits)))
        return replace(found, traits=traits) if head_of(found).detects else found, False
    # Any vector passes for a head that always answers, so those come last.
    ranked = sorted(kinds().values(), key=lambda kind: kind.always_answers)
    head = next(filter(None, (kind.recognise(outputs, labels) for kind in ranked)), RAW)
    if head is RAW or labels is not None:
        return head, True
    vectors = np.stack([outputs[0], *(probe(seed)[0] for seed in range(1, _PROBES))])
    return RAW if is_record(vectors, structures[0]) else head, True


def _asked(name: str, outputs: list[Array], labels: Labels) -> HeadSpec:
    if found := kinds()[name].read(outputs, labels):
        return found
    shapes = ", ".join(str(list(output.shape)) for output in outputs)
    fitting = [
        k.name for k in kinds().values() if k.tasks and k.detects and k.read(outputs, labels)
    ]
    others = " or ".join(option("head", each) for each in (*fitting, "raw"))
    raise EdgeCNNError(
        f"{option('head', name)} needs {kinds()[name].layout}, but the model gives {shapes}. "
        f"Use {others}."
    )


def _told(task: str, outputs: list[Array], labels: Labels) -> HeadSpec | None:
    """Of the heads for that task, one with as many classes as there are labels comes first."""
    specs = (kind.read(outputs, labels) for kind in kinds().values() if task in kind.tasks)
    return max(filter(None, specs), key=lambda s: s.classes == len(labels or ()), default=None)
