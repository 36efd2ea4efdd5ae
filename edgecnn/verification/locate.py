"""Finding the layers at which a file starts to depart from its simulation."""

from bisect import bisect_left
from collections.abc import Callable

from edgecnn.board.engine import Engine
from edgecnn.calibration.images import Images, run_all
from edgecnn.calibration.scheme import Plan
from edgecnn.core.errors import EdgeCNNError
from edgecnn.graph.core import Graph
from edgecnn.graph.execute import Executor
from edgecnn.verification.advice import listed
from edgecnn.verification.comparison import compare
from edgecnn.verification.errors import ArithmeticMismatch
from edgecnn.verification.faithful import KERNEL_DB, difference
from edgecnn.verification.simulation import simulate

_IMAGES = 8


def located(
    error: ArithmeticMismatch,
    graph: Graph,
    plan: Plan,
    images: Images,
    load: Callable[[Graph], Engine],
) -> ArithmeticMismatch:
    """`error` with the layers, by bisection over files that end early. `load` writes and opens one.

    The files end before a layer with weights, where every target stores a tensor anyway.
    """
    whole = _up_to(graph, graph.outputs[error.output])
    ends = [n.inputs[0] for n in whole.nodes if n.weighted and n.inputs[0] in whole.producers()]
    ends = list(dict.fromkeys(ends))

    def departs(end: str) -> bool:
        part = _up_to(graph, end)
        engine = load(part)
        some, manifest = images[:_IMAGES], engine.bundle.manifest
        runs = [
            run_all(run, some, "Looking for the fault") for run in (Executor(part), engine.infer)
        ]
        [(exported, simulated)] = compare(manifest, *runs, simulate(part, plan, some).outputs)
        return difference(exported, simulated, KERNEL_DB[manifest.precision]) is not None

    try:
        first = bisect_left(ends, True, key=departs)
    except EdgeCNNError:  # the finding stands, even if a part of the model cannot be written
        return error
    sound = {node for end in ends[max(first - 1, 0) : first] for node in _up_to(graph, end).nodes}
    faulty = _up_to(graph, ends[first]) if first < len(ends) else whole
    suspects = [node for node in faulty.nodes if node not in sound and node.op != "Quantize"]
    where = listed(node.layer for node in suspects or faulty.nodes[-1:])
    return ArithmeticMismatch(error.output, error.finding, f"The error arises in {where}. ")


def _up_to(graph: Graph, tensor: str) -> Graph:
    return graph.ending_at({f"{tensor}.end": tensor})
