"""Taking the noisiest roundings out of a scheme, which leaves their layers in float."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from edgecnn.calibration.scheme import Scheme
from edgecnn.calibration.sensitivity import Site
from edgecnn.graph.core import Graph, Node


def ladder(graph: Graph, scheme: Scheme, sites: Sequence[Site]) -> list[Scheme]:
    """Schemes with ever less int8, until half of the layers are in float.

    Each rung adds the site that removes the most noise for each layer that it costs.
    """

    def worth(site: Site) -> float:
        rest = promoted(graph, scheme, [site])
        tensors = {name for group in rest.groups for name in group}
        gone = (s.noise for s in sites if s.name not in (rest.layers if s.weights else tensors))
        return sum(gone) / max(len(scheme.layers) - len(rest.layers), 1)

    rungs, chosen = [scheme], list[Site]()
    for site in sorted(sites, key=worth, reverse=True):
        rest = promoted(graph, scheme, [*chosen, site])
        if rest != rungs[-1] and len(rest.layers) >= max(len(scheme.layers) // 2, 1):
            rungs.append(rest)
            chosen.append(site)
    return rungs[1:]


def promoted(graph: Graph, scheme: Scheme, sites: Collection[Site]) -> Scheme:
    """A node that touches a float tensor runs in float. A tensor that only such nodes touch is
    not rounded either."""
    weights = {site.name for site in sites if site.weights}
    group_of = {name: group for group in scheme.groups for name in group}
    pinned = {group_of[name] for name in scheme.pinned}
    named = {group_of[site.name] for site in sites if not site.weights}
    dropped = {name for group in named - pinned for name in group}

    def touched(node: Node) -> list[str]:
        return [*node.inputs, scheme.fused.get(node.output, node.output)]

    skipped = {*weights, *scheme.fused.values()}
    integer = [n for n in graph.nodes if n.output not in skipped and dropped.isdisjoint(touched(n))]
    used = (name for n in integer if not _only_copies(n, group_of) for name in touched(n))
    needed = pinned | {group_of[name] for name in used if name in group_of}
    return replace(
        scheme,
        groups=tuple(group for group in scheme.groups if group in needed),
        layers={n.output: scheme.layers[n.output] for n in integer if n.output in scheme.layers},
    )


def _only_copies(node: Node, group_of: dict[str, tuple[str, ...]]) -> bool:
    return node.op == "Quantize" or node.inputs[0] in group_of.get(node.output, ())
