"""What each runtime's writer does."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgecnn.board.manifest import Operator
from edgecnn.board.spec import Tensor
from edgecnn.calibration.scheme import Quantisation, Scheme
from edgecnn.core.arrays import Array
from edgecnn.devices import Device
from edgecnn.graph.core import Graph
from edgecnn.graph.unsupported import Objection


@dataclass(frozen=True)
class Plan:
    """How the numbers are stored. `fp32_layers` are the nodes, by output, that fp16 cannot hold."""

    quantisation: Quantisation = field(default_factory=lambda: Quantisation({}, {}))
    fp32_layers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Written:
    """What the model file turned out to hold."""

    input: Tensor
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    trtexec: str | None = None


@dataclass(frozen=True)
class Fallback:
    writer: "Writer"
    reason: str


class Writer(ABC):
    """The steps come in this order: prepare, objections, for int8 adapt, open_gates and scheme,
    and then write."""

    # Whether the file's outputs are int8, so that their fields need gains.
    integer_outputs = False

    def __init__(self, device: Device, precision: str) -> None:
        self.device = device
        self.precision = precision

    def prepare(self, graph: Graph) -> None:  # noqa: B027
        """Rewrite the graph into what the runtime runs well."""

    def objections(self, graph: Graph) -> list[Objection]:
        return []

    def adapt(self, graph: Graph, images: Sequence[Array], generated: bool) -> None:  # noqa: B027
        """Rewrite what the runtime's int8 kernels would round too coarsely on such images."""

    def open_gates(self, graph: Graph) -> None:  # noqa: B027
        """Rewrite the graph so that channels can be equalised across its activations."""

    def scheme(self, graph: Graph) -> Scheme:
        """May add Quantize nodes to the graph."""
        raise NotImplementedError(f"{self.device.runtime} has no int8")

    def fp32_layers(
        self, graph: Graph, images: Sequence[Array], integer: Collection[str]
    ) -> tuple[str, ...]:
        """`integer` are the layers that run in int8."""
        return ()

    def fallback(self) -> Fallback | None:
        """What to try if the runtime computes this writer's file worse than it should."""
        return None

    @abstractmethod
    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        """Write the model file, read it back, and check it against the target."""


def float_ends(graph: Graph) -> tuple[Tensor, tuple[Tensor, ...]]:
    outputs = tuple(Tensor(name, graph.shapes[tensor]) for name, tensor in graph.outputs.items())
    return Tensor(graph.input, graph.shapes[graph.input]), outputs


def count_operators(found: Iterable[tuple[str, str]]) -> tuple[Operator, ...]:
    """From each operator's name and precision."""
    return tuple(Operator(*key, count) for key, count in Counter(found).most_common())
