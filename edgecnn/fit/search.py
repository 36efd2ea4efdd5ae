"""The search, from top to bottom: time cheap exports, and then score only what could win."""

import logging
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from edgecnn.board.manifest import Accuracy
from edgecnn.core import progress
from edgecnn.core.errors import EdgeCNNError
from edgecnn.fit.candidates import Candidate, Status
from edgecnn.fit.clock import Clock
from edgecnn.fit.request import Request, file_of
from edgecnn.fit.store import Store
from edgecnn.fit.tasks import Facts, Kind, Task
from edgecnn.fit.workers import Workers
from edgecnn.remote.link import LinkLost

log = logging.getLogger(__name__)

_SLACK = 1.15  # by which a brief p50 may overstate the final file's p90
# An export's peak, from that of loading its model: bytes beside it, and a factor.
_MEMORY, _MEMORY_FACTOR = 1 << 30, 2.5


class Search:
    """Without a `clock`, as for a microcontroller, all that can be exported fits."""

    def __init__(
        self, request: Request, store: Store, workers: Workers, clock: Clock | None
    ) -> None:
        self._request, self._store, self._workers, self._clock = request, store, workers, clock
        self._for_files, self._for_scores = request.surroundings()
        self._probes: dict[str, Facts] = {}

    def run(self) -> list[Candidate]:
        """Every candidate, the best first. The first is CHOSEN unless none fits."""
        candidates = self._enumerate()
        self._do(Kind.ROUGH, _open(candidates), "Exporting for timing")
        for each in progress.track(waiting := _open(candidates), "Timing", len(waiting)):
            self._time(each, warm=False)
        log.info("%d of the %d candidates could fit.", len(_open(candidates)), len(candidates))

        self._do(Kind.SOURCE, _open(candidates), "Scoring the float models")
        while hopeful := self._hopeful(candidates):
            width = self._workers.width([self._task(Kind.SCORE, each) for each in hopeful])
            self._do(Kind.SCORE, wave := hopeful[:width], "Calibrating and scoring")
            for each in _open(wave):
                self._time(each, warm=True)
        order = list(Status)
        candidates.sort(key=lambda each: each.rank, reverse=True)
        candidates.sort(key=lambda each: order.index(each.status))
        if candidates[0].status is Status.FITS:
            candidates[0].status = Status.CHOSEN
        return candidates

    def _enumerate(self) -> list[Candidate]:
        request, candidates = self._request, []
        self._probe(models := list(dict.fromkeys(request.models)), {})
        if request.sizes:  # a model that leaves its size open cannot load without one
            failed = [model for model in models if "error" in self._probes[model]]
            self._probe(failed, {"input_shape": (1, 3, *request.sizes[0])})
        names = [self._probes[model].get("name", model) for model in models]
        for number, (model, name) in enumerate(zip(models, names, strict=True)):
            probe = self._probes[model]
            title = f"{name}.{number + 1}" if names.count(name) > 1 else name
            if "error" in probe:
                candidates.append(
                    Candidate(model, model, None, None, Status.FAILED, probe["error"])
                )
                continue
            for size in dict.fromkeys(request.sizes or [tuple(probe["shape"][2:])]):
                shape = (*probe["shape"][:2], *size)
                candidates += (
                    Candidate(model, title, shape, p) for p in request.chosen_precisions()
                )
        return candidates

    def _probe(self, models: Sequence[str], more: Facts) -> None:
        request, here = self._request, str(Path.cwd())
        options = _without(request.options, "calib", "calib_split", "eval", "split") | more
        tasks = [
            Task(Kind.PROBE, m, request.target, here, options, (), 2 * _MEMORY) for m in models
        ]
        with closing(self._workers.run(tasks)) as outcomes:
            for index, (facts, _) in progress.track(outcomes, "Loading the models", len(tasks)):
                self._probes[models[index]] = facts | {"file": file_of(models[index])}

    def _task(self, kind: Kind, candidate: Candidate) -> Task:
        request, probe = self._request, self._probes[candidate.model]
        options = request.options | {
            "input_shape": candidate.shape,
            "precision": candidate.precision,
        }
        if kind is Kind.SOURCE:
            options = _without(options, "precision", "effort")
        if kind is Kind.ROUGH:
            options = _without(options, "eval", "split") | {"effort": "fast"}
        largest = max(request.sizes, key=lambda s: s[0] * s[1], default=probe["shape"][2:])
        scored_alike = kind is not Kind.ROUGH and not options.get("eval")
        reference = (*probe["shape"][:2], *largest) if scored_alike else ()
        memory = int(_MEMORY + _MEMORY_FACTOR * probe["peak_bytes"])
        return Task(
            kind, candidate.model, request.target, str(Path.cwd()), options, reference, memory
        )

    def _do(self, kind: Kind, candidates: Sequence[Candidate], description: str) -> None:
        """Candidates that need the same task share it. A failure is not kept, so it is retried."""
        tasks: dict[str, Task] = {}
        keys = []
        for each in candidates:
            task, probe = self._task(kind, each), self._probes[each.model]
            scores = None if kind is Kind.ROUGH else self._for_scores
            model = probe["name"], probe["identity"], probe["file"]
            keys.append(task.key(model, self._for_files, scores))
            tasks[keys[-1]] = task
        found = {key: facts for key in tasks if (facts := self._store.facts(key))}
        missing = [key for key in tasks if key not in found]
        with closing(self._workers.run([tasks[key] for key in missing])) as outcomes:
            for index, outcome in progress.track(outcomes, description, len(missing)):
                found[missing[index]] = outcome[0]
                if "error" not in outcome[0]:
                    self._store.keep(missing[index], outcome)
        for each, key in zip(candidates, keys, strict=True):
            self._learn(kind, each, key, found[key])

    def _learn(self, kind: Kind, candidate: Candidate, key: str, facts: Facts) -> None:
        if "error" in facts:
            candidate.fail(facts["error"])
            candidate.status = Status.TOO_LARGE if facts.get("too_large") else Status.FAILED
            return
        if kind is not Kind.SOURCE:
            candidate.bundle = self._store.bundle(key)
        if kind is Kind.SOURCE:
            candidate.source = Accuracy(facts["metric"], facts["images"], *[facts["value"]] * 2)
        elif kind is Kind.SCORE and candidate.source:
            candidate.score = replace(candidate.source, exported=facts["value"])
            candidate.warnings = facts["warnings"]

    def _time(self, candidate: Candidate, warm: bool) -> None:
        bundle, budget = candidate.bundle, self._request.budget_ms or math.inf
        assert bundle
        if self._clock is None:
            candidate.status = Status.FITS if warm else Status.OPEN
            return None
        try:
            timing = self._clock.warm(bundle, budget) if warm else self._clock.glance(bundle)
        except EdgeCNNError as error:
            if isinstance(error, LinkLost):
                raise
            return candidate.fail(str(error))
        candidate.timing = timing
        if (timing.p90_ms if warm else timing.p50_ms / _SLACK) > budget:
            candidate.status = Status.TOO_SLOW
        elif warm:
            candidate.status = Status.FITS
        return None

    def _hopeful(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The open candidates that could still win, the likeliest first. Closes the others."""
        best = max((each.rank[0] for each in candidates if each.status is Status.FITS), default=0)
        for each in _open(candidates):
            if each.best_case < best:
                each.status = Status.OUTSCORED
        return sorted(_open(candidates), key=lambda each: each.best_case, reverse=True)


def _open(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [each for each in candidates if each.status is Status.OPEN]


def _without(options: Facts, *names: str) -> Facts:
    return {name: value for name, value in options.items() if name not in names}
