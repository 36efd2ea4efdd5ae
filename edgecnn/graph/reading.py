"""One ONNX node as a reader sees it, and the table of readers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from edgecnn.core.arrays import Array, Shape
from edgecnn.graph.unsupported import Unsupported

if TYPE_CHECKING:
    from edgecnn.graph.build import Builder


@dataclass(frozen=True)
class Call:
    """`inputs` are the graph's tensors, with an empty name for an absent one. `used` says
    of each output whether anything reads it, and `whole` that ONNX has the first in integers.

    With `native`, the target's runtime reads ONNX, and can be given the node as it is.
    """

    builder: "Builder"
    op: str
    inputs: list[str]
    attrs: dict[str, Any]
    opset: int
    used: list[bool]
    whole: bool = False
    native: bool = False
    producer: str = ""  # the program that wrote the model

    @property
    def x(self) -> str:
        return self.inputs[0]

    @property
    def rank(self) -> int:
        return len(self.shape())

    def shape(self, index: int = 0) -> Shape:
        return self.builder.shape(self.inputs[index])

    def is_constant(self, index: int) -> bool:
        return self.inputs[index] in self.builder.graph.constants

    def optional(self, index: int) -> Array | None:
        """An input that must be constant if it is there at all."""
        if index >= len(self.inputs) or not self.inputs[index]:
            return None
        return self.constant(index)

    def constant(self, index: int) -> Array:
        if not self.is_constant(index):
            raise Unsupported("with weights or settings that depend on the image")
        return self.builder.graph.constants[self.inputs[index]]

    def ints(self, name: str, index: int) -> list[int] | None:
        """A setting that older opsets hold in an attribute and newer ones in an input."""
        if name in self.attrs:
            return list(self.attrs[name])
        array = self.optional(index)
        return None if array is None else [int(value) for value in array.ravel()]

    def axis(self, default: int = 0) -> int:
        return int(self.attrs.get("axis", default)) % self.rank

    def leave_to_runtime(self) -> None:
        """For a node whose own kernel, where the runtime has one, beats our spelling of it."""
        if self.native:
            raise Unsupported


Reader = Callable[["Builder", Call], str | list[str]]
READERS: dict[str, Reader] = {}


def reads(*ops: str) -> Callable[[Reader], Reader]:
    """Register a reader. It returns its outputs, or raises Unsupported to keep the node foreign."""

    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(ops, reader))
        return reader

    return register


def as_it_is(b: "Builder", n: Call) -> str:
    return b.add(n.op, *n.inputs, **n.attrs)
