"""Which gates are worth the operators that open them, since those take time in every frame."""

from collections import Counter
from collections.abc import Collection

from edgecnn.calibration.gradients import Probe
from edgecnn.calibration.sensitivity import noise_sites
from edgecnn.calibration.trial import Candidate
from edgecnn.graph.sections import sections, size_of


def worth_opening(
    closed: Candidate, opened: Candidate, probe: Probe, more_noise: float
) -> set[str]:
    """The sections to keep open. The others save the most time for an estimated `more_noise`, as a
    share of the noise with all open. A gate's time goes by the size of its map."""
    graph = closed.form.graph
    starts = set(sections(graph).values())
    (before, few), (after, many) = (_by_section(each, starts, probe) for each in (closed, opened))
    gains = {name: before[name] - after[name] for name in sorted(starts) if many[name] > few[name]}
    spare = more_noise * after.total()
    for name in sorted(gains, key=lambda name: gains[name] / size_of(graph, name)):
        if max(gains[name], 0) <= spare:
            spare -= max(gains.pop(name), 0)
    return set(gains)


def _by_section(
    candidate: Candidate, starts: Collection[str], probe: Probe
) -> tuple[Counter[str], Counter[str]]:
    """Each section's noise, and its number of operators."""
    places, noise = sections(candidate.form.graph, starts), Counter[str]()
    for site in noise_sites(candidate.form, candidate.quantisation, probe, False):
        noise[places.get(site.name, "")] += site.noise  # type: ignore[assignment]
    return noise, Counter(places.values())
