"""What each graph operator lowers to and demands, and the fusion of activations that follows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from edgecnn.calibration.scheme import Affine
from edgecnn.graph.core import Graph, Node
from edgecnn.lowering.program import Activation

if TYPE_CHECKING:
    from edgecnn.lowering.lower import Lowering

Lower = Callable[["Lowering", Node], None]


@dataclass(frozen=True)
class lowers:
    """As a decorator, it registers a lowering for `ops`, with what their int8 kernels demand."""

    ops: str
    same_scale: bool = False  # it copies or compares stored values, so both sides share a scale
    fixed: Affine | None = None  # the only scale that it can give
    fuses: bool = False  # it can apply a ReLU itself
    floats: bool = False  # it has no int8 kernel

    def __call__(self, lower: Lower) -> Lower:
        for op in self.ops.split():
            LOWERINGS[op], FACTS[op] = lower, self
        return lower


LOWERINGS: dict[str, Lower] = {}
FACTS: dict[str, lowers] = {}


def as_activation(node: Node) -> Activation | None:
    """`node` as the last step of another operator, if it can be one."""
    if node.op == "Clip":
        clips = {each.value: each for each in (Activation.RELU6, Activation.RELU_N1_TO_1)}
        return clips.get((node.attrs["min"], node.attrs["max"]))
    return Activation.RELU if node.op == "Relu" else None


def fusions(graph: Graph) -> dict[str, Node]:
    """The activation that each operator applies itself, by the tensor that is then never stored."""
    sole = graph.sole_readers()
    able = (n.output for n in graph.nodes if n.op in FACTS and FACTS[n.op].fuses)
    return {name: sole[name] for name in able if name in sole and as_activation(sole[name])}


def fuse(graph: Graph) -> dict[Node, Node]:
    """For each node that remains, itself with its activation's output and `activation`."""
    after = fusions(graph)
    applied = set(after.values())

    def fused(node: Node) -> Node:
        if not (last := after.get(node.output)):
            return node
        attrs = node.attrs | {"activation": as_activation(last)}
        return replace(node, outputs=last.outputs, attrs=attrs)

    return {node: fused(node) for node in graph.nodes if node not in applied}
