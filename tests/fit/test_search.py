"""The search's choices, with stand-ins for the exports and for the board's clock."""

import random
from collections import Counter
from dataclasses import replace

import pytest
from released.recorded import STORED

from edgecnn.benchmark import storage
from edgecnn.benchmark.frames import Camera
from edgecnn.board.machine import Reading
from edgecnn.fit import clock as clocks
from edgecnn.fit import workers
from edgecnn.fit.candidates import Status
from edgecnn.fit.request import Request
from edgecnn.fit.search import Search
from edgecnn.fit.store import Store
from edgecnn.fit.tasks import Kind, Task

TIMING = storage.load(STORED / "results/bench-made-up.json").results[0]
SIZES, PRECISIONS = (160, 224), ("int8", "fp32")


class World(Store):
    """The store, the workers and the clock at once. A bundle is its model, size and precision."""

    def __init__(self, seed):
        rng, self.done, self.kept = random.Random(seed), Counter(), {}
        self.source = {(m, s): rng.uniform(0.7, 0.9) for m in "abc" for s in SIZES}
        each = [(*key, precision) for key in self.source for precision in PRECISIONS]
        drops = {"int8": lambda: rng.uniform(-0.009, 0.06), "fp32": lambda: 0}
        self.scores = {key: self.source[key[:2]] - drops[key[2]]() for key in each}
        self.rough = {key: rng.uniform(5, 60) for key in each}
        self.final = {key: ms * rng.uniform(0.9, 1.6) for key, ms in self.rough.items()}
        self.broken, self.tools = rng.choice(each), ["same", "same"]  # for others, and for probes

    def width(self, tasks):
        return 2

    def run(self, tasks):
        for index, task in enumerate(tasks):
            self.done[task.kind] += 1
            had = {"tools": self.tools[task.kind is Kind.PROBE], "inputs": task.inputs}
            yield index, (self._facts(task) | had, {})

    def _facts(self, task):
        if task.kind is Kind.PROBE:
            variants = [{"shape": (1, 3, s, s), "identity": task.model} for s in SIZES]
            hashes = dict.fromkeys(("files", "labelled", "data"), "hash")
            return hashes | {
                "name": task.model,
                "variants": variants,
                "peak_bytes": 0,
                "settled": {},
            }
        key = task.model, task.options["input_shape"][2], task.options.get("precision")
        if task.kind is Kind.SCORE and key == self.broken:
            return {"error": "broken"}
        value = self.source[key[:2]] if task.kind is Kind.SOURCE else self.scores[key]
        return {"metric": "top1", "images": 800, "value": value, "warnings": [], "key": key}

    def facts(self, key):
        return self.kept.get(key)

    def keep(self, key, outcome):
        self.kept[key] = outcome[0]

    def bundle(self, key):
        return self.kept[key]["key"]

    def glance(self, bundle):
        return replace(TIMING, p50_ms=self.rough[bundle], p90_ms=1.1 * self.rough[bundle])

    def warm(self, bundle, budget_ms):
        return replace(TIMING, p90_ms=self.final[bundle])


def search(world, budget):
    options = {"calib": "photos", "eval": "labelled"}
    request = Request("abc", "arm", budget, Camera("nv12", 8, 8), options, [(s, s) for s in SIZES])
    return Search(request, world, world, world).run()


@pytest.mark.slow
def test_the_choice_is_that_of_trying_all_for_a_fraction_of_the_work():
    scored = 0
    for seed in range(100):
        world, budget = World(seed), 4 + seed / 2
        first, *rest = search(world, budget)
        fitting = [key for key, ms in world.final.items() if ms <= budget and key != world.broken]
        best = max(fitting, key=world.scores.get, default=None)
        assert (first.bundle if first.status is Status.CHOSEN else None) == best
        assert len(rest) == 11 and Status.OPEN not in {each.status for each in rest}
        scored += world.done[Kind.SCORE]

        world.done.clear()
        assert search(world, budget)[0].name == first.name
        assert world.done[Kind.ROUGH] == world.done[Kind.SOURCE] == 0
        assert world.done[Kind.SCORE] <= 1  # the one that failed
    assert scored < 350


def test_work_is_kept_under_the_tools_that_did_it():
    world, counts = World(0), []
    for world.tools in (["old", "new"], ["new", "new"], ["new", "new"], ["old", "old"]):
        world.done.clear()
        search(world, 100)
        counts.append(world.done[Kind.ROUGH])
    assert counts == [12, 12, 0, 0]


@pytest.mark.parametrize(("fastest_ms", "status"), [(5, Status.CHOSEN), (150, Status.TOO_SLOW)])
def test_a_glance_in_a_busy_moment_is_repeated(fastest_ms, status):
    world, seen = World(0), set()

    def glance(bundle):
        if bundle in seen:
            return World.glance(world, bundle)
        seen.add(bundle)
        return replace(TIMING, p50_ms=200, samples_ms=(fastest_ms, 200, 200))

    world.glance = glance
    assert search(world, 100)[0].status is status


def test_a_board_is_timed_until_it_has_stopped_heating_up(monkeypatch):
    heat = iter([(50, 10), (58, 10), (71, 12), (80, 19), (80.5, 20), (99, 99)])

    def timed(self, bundle, options):
        degrees, ms = next(heat)
        conditions = replace(TIMING.conditions, readings=(Reading(0, degrees, None, None, None),))
        return [replace(TIMING, p50_ms=ms, p90_ms=ms, conditions=conditions)]

    monkeypatch.setattr(clocks.Clock, "_time", timed)
    clock = object.__new__(clocks.Clock)
    clock._options = clocks.BenchOptions()
    assert clock.warm(None, 30).p90_ms == 20


@pytest.mark.parametrize(("free_gib", "width"), [(100, 8), (7, 2), (1, 1)])
def test_exports_stay_within_the_memory(monkeypatch, free_gib, width):
    monkeypatch.setattr(workers, "_cores", lambda: 8)
    monkeypatch.setattr(workers, "available_memory", lambda: free_gib << 30)
    tasks = [Task(Kind.SCORE, "a", "arm", "", memory=gib << 30) for gib in (1, 3)]
    assert workers.Local().width(tasks) == width
