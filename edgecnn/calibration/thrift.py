"""Which gates are worth the operators that open them, since those take time in every frame."""

from collections import Counter
from collections.abc import Collection

from edgecnn.calibration.gradients import Probe
from edgecnn.calibration.sensitivity import noise_sites
from edgecnn.calibration.trial import Candidate
from edgecnn.graph.sections import sections, size_of


def worth_opening(closed: Candidate, opened: Candidate, probe: Probe) -> set[str]:
    """The sections to keep open: those whose gate spares a larger share of the noise than their
    map has of all maps. A gate's time goes by the size of its map."""
    graph = closed.form.graph
    starts = set(sections(graph).values()) - {""}
    (before, few), (after, many) = (_by_section(each, starts, probe) for each in (closed, opened))
    price = after.total() / max(sum(size_of(graph, name) for name in starts), 1)
    return {
        name
        for name in starts
        if many[name] > few[name] and before[name] - after[name] > price * size_of(graph, name)
    }


def _by_section(
    candidate: Candidate, starts: Collection[str], probe: Probe
) -> tuple[Counter[str], Counter[str]]:
    """Each section's noise, and its number of operators."""
    places, noise = sections(candidate.form.graph, starts), Counter[str]()
    for site in noise_sites(candidate.form, candidate.quantisation, probe, False):
        noise[places.get(site.name, "")] += site.noise  # type: ignore[assignment]
    return noise, Counter(places.values())
