"""What each runtime's backend does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import Engine, open_engine
from edgecnn.board.manifest import Fallback, Manifest, Operator
from edgecnn.board.spec import Precision, Tensor
from edgecnn.calibration.scheme import Form, Plan, Quantisation
from edgecnn.core.arrays import Feed
from edgecnn.devices import Device
from edgecnn.graph.core import Graph, Node
from edgecnn.graph.unsupported import Objection
from edgecnn.passes import Pass


@dataclass(frozen=True)
class Written:
    """What the model file turned out to hold."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    trtexec: str | None = None
    fallbacks: tuple[Fallback, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)  # further keys of the manifest


@dataclass(frozen=True)
class Backend(ABC):
    """Passes, a scheme and a writer. An export calls the methods in this order."""

    device: Device
    precision: Precision

    runtime: ClassVar[str]  # as its engine names it
    processor: ClassVar[str | None] = None  # it is only for the targets with this `device`
    reads_onnx: ClassVar[bool] = True  # so it can be given operators that have no form of ours
    integer_outputs: ClassVar[bool] = False  # its int8 files round every tensor, the outputs too
    rounds_before_activations: ClassVar[bool] = False  # and not only after them
    slow_gains: ClassVar[bool] = False  # with one, an activation takes four times as long

    @property
    def mixes_floats(self) -> bool:
        """Whether its boards are fast at float layers among int8 ones."""
        return False

    @property
    def takes_pixels(self) -> bool:
        """Whether it can write a plan's `pixels`."""
        return False

    def check_tools(self) -> None:  # noqa: B027
        """Raises if this machine lacks a program that the export will need."""

    def passes(self) -> Sequence[Pass]:
        """What makes a graph one that the runtime runs well."""
        return ()

    def objections(self, graph: Graph) -> list[Objection]:
        return []

    def sized_for(self, graph: Graph, manifest: Manifest) -> "Backend":
        """One that leaves memory for what a program does before and after this model. Raises
        TooLarge if no file of the graph can fit the target."""
        return self

    def form(self, graph: Graph, prequantised: bool = False) -> Form:
        """For int8: the graph with any Quantize nodes that it needs, and its scheme. One that is
        `prequantised` has its source's roundings."""
        raise NotImplementedError(f"{self.runtime} has no {self.precision}")

    def plan(
        self,
        graph: Graph,
        quantisation: Quantisation,
        images: Sequence[Feed],
        in_float: Sequence[Node] = (),
    ) -> Plan:
        """A board computes the nodes `in_float` wrongly, and `quantisation` leaves them out. They
        are among the plan's `fp32_layers` if the file can say that."""
        return Plan(quantisation, tuple(sorted(node.output for node in in_float)))

    @abstractmethod
    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        """Write the model file, read it back, and check it against the target."""

    def open(self, bundle: Bundle, threads: int | None) -> Engine:
        """What is nearest to the target's runtime on this machine, for the files just written. A
        simulator that also compiles adds its file, and gives the engine a `bundle` that says so."""
        return open_engine(bundle, threads, stand_in=True)

    def finish(self, bundle: Bundle) -> Manifest:
        """Adds any files that are made from the verified one."""
        return bundle.manifest

    def complete(self, bundle: Bundle, header: Path) -> Manifest:
        """Adds what needs the bundle's header and its reference files."""
        return bundle.manifest

    def fallback(self) -> "tuple[Backend, str] | None":
        """What to try, and why, if the workstation computes the file worse than it should."""
        return None

    def dynamic(self, graph: Graph) -> "Sequence[Backend]":
        """Others whose int8 files of this graph keep activations in float, the fastest first."""
        return ()

    def spellings(self) -> "Sequence[Backend]":
        """Others that write the same numbers in a form that some boards run faster."""
        return ()


def plain_ends(
    graph: Graph, pixels: Tensor | None = None
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """The inputs and the outputs of a file that holds them as the source model does, but for a
    plan's `pixels`."""

    def end(public: str, name: str) -> Tensor:
        return Tensor(public, graph.shapes[name], np.dtype(graph.types.get(name, np.float32)).name)

    first, *more = map(end, graph.inputs, graph.inputs)
    return (pixels or first, *more), tuple(end(*y) for y in graph.outputs.items())
