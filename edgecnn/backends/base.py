"""What each runtime's backend does."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from edgecnn.board.bundle import Bundle
from edgecnn.board.manifest import Fallback, Manifest, Operator
from edgecnn.board.spec import Precision, Tensor
from edgecnn.calibration.prequantised import prequantised_form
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
    """An export calls the methods in this order. Those from `adapt` to `given_form` need int8."""

    device: Device
    precision: Precision

    runtime: ClassVar[str]  # as its engine names it
    processor: ClassVar[str | None] = None  # it is only for the targets with this `device`
    reads_onnx: ClassVar[bool] = True  # so it can be given operators that have no form of ours
    integer_outputs: ClassVar[bool] = False  # if so, the outputs' fields need gains

    def passes(self) -> Sequence[Pass]:
        """What makes a graph one that the runtime runs well."""
        return ()

    def objections(self, graph: Graph) -> list[Objection]:
        return []

    def serving(self, manifest: Manifest) -> "Backend":
        """One that leaves room for what a program does before and after this model."""
        return self

    def check_room(self, graph: Graph) -> None:
        """Raises TooLarge if no file of this graph can fit the target's memory."""
        return

    def adapt(self, graph: Graph, images: Sequence[Feed], generated: bool) -> Graph:
        """Without what the runtime's integer kernels would round too coarsely on such images."""
        return graph

    def open_gates(self, graph: Graph, only: Collection[str] | None = None) -> Graph:
        """A graph whose channels can be equalised across its activations."""
        return graph

    def form(self, graph: Graph) -> Form:
        """The graph with any Quantize nodes that it needs, and its scheme."""
        raise NotImplementedError(f"{self.runtime} has no {self.precision}")

    def given_form(self, graph: Graph) -> Form:
        """In place of those three, for a graph that has its source's roundings."""
        return prequantised_form(graph)

    def plan(self, graph: Graph, quantisation: Quantisation, images: Sequence[Feed]) -> Plan:
        return Plan(quantisation)

    def more_precise(self, graph: Graph, plan: Plan, nodes: Sequence[Node]) -> Plan | None:
        """With those nodes in float, if the file can say that."""
        if not self.precision.integer:
            return None
        names, readers = {*plan.fp32_layers, *(n.output for n in nodes)}, graph.readers()
        marks = (n.output for n in graph.nodes if n.op == "Quantize" and not self.integer_outputs)
        idle = {mark for mark in marks if names.issuperset(n.output for n in readers[mark])}
        quantisation = Quantisation(
            {name: grid for name, grid in plan.quantisation.tensors.items() if name not in idle},
            {name: layer for name, layer in plan.quantisation.layers.items() if name not in names},
        )
        return replace(plan, quantisation=quantisation, fp32_layers=tuple(sorted(names)))

    def fallback(self) -> "tuple[Backend, str] | None":
        """What to try, and why, if the runtime computes the file worse than it should."""
        return None

    def spellings(self) -> "Sequence[Backend]":
        """Others that write the same numbers in a form that some boards may run faster."""
        return ()

    @abstractmethod
    def write(self, graph: Graph, plan: Plan, folder: Path) -> Written:
        """Write the model file, read it back, and check it against the target."""

    def finish(self, bundle: Bundle) -> Manifest:
        """Adds any files that are made from the verified one."""
        return bundle.manifest


def plain_ends(graph: Graph) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """The inputs and the outputs of a file that holds them as the source model does."""

    def end(public: str, name: str) -> Tensor:
        return Tensor(public, graph.shapes[name], np.dtype(graph.types.get(name, np.float32)).name)

    return tuple(map(end, graph.inputs, graph.inputs)), tuple(
        end(*y) for y in graph.outputs.items()
    )
