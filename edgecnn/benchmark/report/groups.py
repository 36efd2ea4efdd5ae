"""Which scores can be compared: those by one metric, on one set of images."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgecnn.benchmark.results import Bench, Timing


@dataclass(frozen=True)
class Group:
    """`name` is empty if the page has no other data set. Unless `certain`, the results do not say
    which images they scored, and only the number of those is the same."""

    metric: str
    name: str
    certain: bool
    timings: Sequence[Timing]
    budget_ms: float | None


def comparable(benches: Sequence[Bench]) -> list[Group]:
    """A search scores all of its candidates on the same images, even if it does not name them."""
    members: dict[tuple[str, str | int], list[tuple[Bench, Timing]]] = {}
    for number, bench in enumerate(benches):
        for timing in bench.results:
            if score := timing.accuracy:
                data = score.data or (f"search {number}" if bench.summary else score.images)
                members.setdefault((score.metric, data), []).append((bench, timing))
    sets = list(dict.fromkeys(data for _, data in members))
    return [
        Group(
            metric,
            f"data set {sets.index(data) + 1}" if len(sets) > 1 else "",
            isinstance(data, str) or len({timing.sha256 for _, timing in pairs}) == 1,
            [timing for _, timing in pairs],
            min(filter(None, (bench.budget_ms for bench, _ in pairs)), default=None),
        )
        for (metric, data), pairs in members.items()
    ]


def data_set_of(timing: Timing, groups: Sequence[Group]) -> str:
    return next((g.name for g in groups if any(timing is each for each in g.timings)), "")
