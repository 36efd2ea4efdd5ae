"""Private: rewrites that keep a graph's function.

A pass is a function from a graph to a new one. Most are a rule for one node, marked with
`@each_node`.
"""

from collections.abc import Callable, Iterable

from edgecnn.graph.build import Rule, rewrite
from edgecnn.graph.core import Graph

Pass = Callable[[Graph], Graph]


def each_node(rule: Rule) -> Pass:
    def run(graph: Graph) -> Graph:
        return rewrite(graph, rule)

    run.__name__, run.__doc__ = rule.__name__, rule.__doc__
    return run


def run_passes(graph: Graph, passes: Iterable[Pass]) -> Graph:
    for each in passes:
        graph = each(graph)
    return graph
