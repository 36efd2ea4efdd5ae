"""Warm-up, rounds and statistics, against a clock that only the timed calls move."""

import gc
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

from edgecnn.benchmark import cautions, statistics
from edgecnn.benchmark.results import Runtime
from edgecnn.benchmark.timers import Series
from edgecnn.board import worker
from edgecnn.board.engine import EngineInfo
from edgecnn.board.machine import Conditions, Reading
from edgecnn.board.timing import interleave, warm_up


class Clock:
    def __init__(self):
        self.now, self.log = 0.0, []

    def __call__(self):
        return self.now

    def model(self, milliseconds, name=None):
        """`milliseconds` is told how many calls came before."""
        numbers = itertools.count()

        def call():
            self.log.append(name)
            self.now += milliseconds(next(numbers)) / 1e3

        return call

    def time(self, *calls, seconds=3):
        warm_ups = [warm_up(call, self) for call in calls]
        self.log.clear()
        times = interleave(calls, warm_ups, seconds, clock=self)
        return [[np.array(block) * 1e3 for block in rounds] for rounds in times]


def series(rounds, steady=True):
    return Series(Runtime("any", "1", "CPU", "int8", 1), rounds, 3, steady)


def readings(*rows):
    return Conditions(None, None, tuple(Reading(n, *row) for n, row in enumerate(rows)))


def test_a_slow_start_is_not_among_the_samples():
    clock = Clock()
    (rounds,) = clock.time(clock.model(lambda n: 500 if n == 0 else 5 + 20 * 0.9**n))
    assert max(np.concatenate(rounds)) < 5.2


def test_loading_and_a_first_call_100_times_slower_are_reported_apart(bundle, monkeypatch):
    clock = Clock()
    call = clock.model(lambda n: 500 if n == 0 else 5)

    def open_engine(bundle, threads):
        clock.now += 2
        info = EngineInfo("any", "1", "CPU", "int8", threads)
        return SimpleNamespace(run=lambda stored: call() or [], observed=lambda: info)

    monkeypatch.setattr(worker, "open_engine", open_engine)
    monkeypatch.setattr(worker, "time", SimpleNamespace(perf_counter=clock))
    reply, _ = worker.Worker(None).do_open(bundle("onnx"), 1)
    assert (reply["load_ms"], reply["first_ms"]) == (2000, 500)
    assert max(np.concatenate(clock.time(call)[0])) == pytest.approx(5)


def test_warm_up_gives_up_on_a_model_that_never_settles():
    clock = Clock()
    result = warm_up(clock.model(lambda n: 60 * (1 + n % 3)), clock)
    assert not result.steady
    assert 3 <= clock.now < 3.2
    (warning,) = cautions.about_series(series([np.ones(3)] * 10, steady=False), readings())
    assert "not settled" in warning


def test_no_sample_is_dropped_however_slow():
    clock = Clock()
    (rounds,) = clock.time(clock.model(lambda n: 80 if n % 50 == 49 else 1), seconds=10)
    assert sum(map(len, rounds)) == len(clock.log)
    assert [statistics.percentile(rounds, p).value for p in (50, 90, 99)] == pytest.approx(
        [1, 1, 80]
    )
    assert gc.isenabled()


@pytest.mark.parametrize("seconds", [0.5, 3, 600])
def test_the_run_lasts_as_long_as_asked(seconds):
    clock = Clock()
    (rounds,) = clock.time(clock.model(lambda n: 4), seconds=seconds)
    assert np.concatenate(rounds).sum() / 1e3 == pytest.approx(seconds, rel=0.15)


def test_a_very_slow_model_still_gets_enough_rounds_for_an_interval():
    clock = Clock()
    first, second = clock.time(clock.model(lambda n: 2000), clock.model(lambda n: 4000))
    assert len(first) == len(second) == len(clock.log) / 2 == 10
    assert statistics.compare(second, first)[1] == "slower"


def test_rounds_alternate_in_direction():
    clock = Clock()
    clock.time(*(clock.model(lambda n: 10, name) for name in "abc"))
    assert "".join(name for name, _ in itertools.groupby(clock.log)).startswith("abcbabcba")


def test_what_the_other_model_left_in_the_caches_is_not_timed():
    clock = Clock()
    models = [clock.model(lambda n: 9 if len(set(clock.log[-2:])) == 2 else 3, x) for x in "ab"]
    assert max(np.concatenate(clock.time(*models)[1])) == pytest.approx(3)


@pytest.mark.parametrize(
    ("factor", "expected"),
    [(1, "no difference"), (1.01, "no difference"), (2, "slower"), (0.9, "faster")],
)
def test_a_machine_that_slows_down_does_not_bend_a_comparison(factor, expected):
    clock = Clock()
    first, second = clock.time(
        clock.model(lambda n: 5 + clock.now / 2),
        clock.model(lambda n: factor * (5 + clock.now / 2)),
    )
    ratio, verdict = statistics.compare(second, first)
    assert ratio.low <= factor <= ratio.high
    assert (ratio.value, verdict) == (pytest.approx(factor, rel=0.01), expected)


def test_a_comparison_lost_in_noise_is_inconclusive():
    noisy = [np.array([value]) for value in [1, 3, 0.4, 2, 0.5] * 4]
    assert statistics.compare(noisy, [np.ones(1)] * 20)[1] == "inconclusive"


@pytest.mark.parametrize("percent", [50, 90, 99])
@pytest.mark.parametrize("shared", [0, 0.1])
def test_intervals_hold_the_truth_even_when_a_rounds_calls_move_together(percent, shared):
    random = np.random.default_rng(percent)
    truth = math.exp(math.hypot(0.1, shared) * {50: 0, 90: 1.2816, 99: 2.3263}[percent])
    found = [
        statistics.percentile(
            list(np.exp(random.normal(0, 0.1, (30, 40)) + random.normal(0, shared, (30, 1)))),
            percent,
        )
        for _ in range(300)
    ]
    assert np.mean([x.low <= truth <= x.high for x in found]) >= 0.88
    assert np.median([x.high / x.low for x in found]) < 1.3


def test_too_few_calls_leave_the_tail_without_an_upper_end():
    rounds = list(np.arange(1.0, 101).reshape(10, 10).T)
    assert statistics.percentile(rounds, 99).interval[1] is None
    assert statistics.percentile(rounds, 50).interval == (39, 62)


@pytest.mark.parametrize(("count", "ends"), [(5, (None, None)), (6, (1, 6)), (20, (6, 15))])
def test_the_median_has_the_sign_tests_tabulated_interval(count, ends):
    assert statistics.median(np.arange(1.0, count + 1)).interval == ends


def test_latency_that_doubles_in_mid_run_is_flagged_with_the_sensors():
    clock = Clock()
    (rounds,) = clock.time(clock.model(lambda n: 10 if clock.now > 1.7 else 5))
    hot = readings((45, 1500, None, None), (85, 750, None, None))
    (warning,) = cautions.about_series(series(rounds), hot)
    assert "from 5 to 10 ms" in warning
    assert "temperature 45 to 85 °C, CPU clock 1500 to 750 MHz, GPU clock unknown" in warning
    assert "clock fell" in cautions.about_conditions(hot, on_cpu=True)[0]


def test_a_steady_run_with_stray_slow_calls_is_not_flagged():
    clock = Clock()
    (rounds,) = clock.time(clock.model(lambda n: 200 if n == 300 else 5))
    cool = readings(*[(45, clock, None, False) for clock in (1500, 600, 1500, 1500, 1500, 600)])
    assert cautions.about_series(series(rounds), cool) == []
    assert cautions.about_conditions(cool, on_cpu=True) == []


def test_throttling_is_flagged_even_at_a_steady_latency():
    (warning,) = cautions.about_conditions(readings((80, 1000, None, True)), on_cpu=True)
    assert "throttled (temperature 80 °C" in warning
