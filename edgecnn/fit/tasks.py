"""The work that a search hands out, as plain data. Imports no framework."""

import hashlib
import json
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

Facts = dict[str, Any]  # with `error` if the task failed
Outcome = tuple[Facts, dict[str, bytes]]  # and a bundle's files, if it made one

BUNDLE, FACTS = "bundle", "facts.json"
PATHS = ("calib", "eval", "labels", "weights", "devices")


class Kind(str, Enum):
    PROBE = "probe"  # loads the model, and tells its name, its shape and its identity
    ROUGH = "rough"  # exports a file that is good for timing only
    SOURCE = "source"  # scores the source model
    SCORE = "score"  # exports, verifies, and scores the file


@dataclass(frozen=True)
class Task:
    """`options` are those of `export_model`, and `folder` is where their paths start from.

    Without `eval` among them, a score is the agreement with the source at the shape `reference`.
    `memory` is how many bytes it may need.
    """

    kind: Kind
    model: str
    target: str
    folder: str
    options: Facts = field(default_factory=dict)
    reference: tuple[int, ...] = ()
    memory: int = 0

    def key(self, *contents: object) -> str:
        """`contents` stand for the model and the files, so where those lie does not count."""
        named = {name: value for name, value in self.options.items() if name not in PATHS}
        return digest(self.kind, named, self.reference, *contents)


def digest(*values: object) -> str:
    text = json.dumps(values, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:24]
