"""Finding the layers at which a file starts to depart from its simulation."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from edgecnn.board.engine import Engine
from edgecnn.calibration.images import Images, run_all
from edgecnn.calibration.scheme import Plan
from edgecnn.core.errors import EdgeCNNError
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.execute import Executor
from edgecnn.verification.errors import ArithmeticMismatch, listed
from edgecnn.verification.parity import KERNEL_DB, difference
from edgecnn.verification.simulation import simulate
from edgecnn.verification.sqnr import compare

_IMAGES = 8


Load = Callable[[Graph], AbstractContextManager[Engine]]  # writes a file, and opens it


def located(error: ArithmeticMismatch, nodes: Sequence[Node]) -> ArithmeticMismatch:
    where = f"The error arises in {listed(node.layer for node in nodes)}. " if nodes else ""
    return ArithmeticMismatch(error.output, error.finding, where)


def suspects(
    error: ArithmeticMismatch, graph: Graph, plan: Plan, images: Images, load: Load
) -> list[Node]:
    """By bisection over files that end early: before a layer with weights, where every target
    stores a tensor anyway. There are none if such a file cannot be written."""
    whole = _up_to(graph, graph.outputs[error.output])
    ends = [n.inputs[0] for n in whole.nodes if n.weighted and n.inputs[0] in whole.producers()]
    ends = list(dict.fromkeys(ends))

    def departs(end: str) -> bool:
        part = _up_to(graph, end)
        some = images[:_IMAGES]
        with load(part) as engine:
            manifest, both = engine.bundle.manifest, (Executor(part), engine.infer)
            runs = [run_all(run, some, "Looking for the fault") for run in both]
        [(exported, simulated)] = compare(manifest, *runs, simulate(part, plan, some).outputs)
        return difference(exported, simulated, KERNEL_DB[manifest.precision]) is not None

    try:
        first = bisect_left(ends, True, key=departs)
    except EdgeCNNError:
        return []
    sound = {node for end in ends[max(first - 1, 0) : first] for node in _up_to(graph, end).nodes}
    faulty = _up_to(graph, ends[first]) if first < len(ends) else whole
    found = [node for node in faulty.nodes if node not in sound and node.op != "Quantize"]
    return found or list(faulty.nodes[-1:])


def _up_to(graph: Graph, tensor: str) -> Graph:
    return graph.ending_at({f"{tensor}.end": tensor})
