"""The .tflite flatbuffer, written and read with the schema that LiteRT ships."""

import copy
import math
import mmap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgecnn.board.manifest import Operator, count_operators
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, option

_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES: dict[int, str] = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}
_NEWEST: dict[str, int] = {}
_ALIGNMENT = 16


@dataclass(frozen=True)
class Kernel:
    """One of TFLite's operators, with its version in float and in int8, and its table of options.

    tflite-runtime 2.14 must have both versions: it refuses one that it does not know.
    """

    name: str
    float_version: int
    int8_version: int
    options: str | None = None

    def __post_init__(self) -> None:
        _NEWEST[self.name] = max(self.float_version, self.int8_version, _NEWEST.get(self.name, 0))


class _Buffer:
    """The schema's own BufferT aligns its data to only 4 bytes."""

    def __init__(self, array: Array | None = None) -> None:
        self.array = array

    def Pack(self, builder: Any) -> Any:
        if self.array is not None:
            builder.Prep(_ALIGNMENT, self.array.nbytes)
            data = builder.CreateByteVector(self.array.tobytes())
        schema.BufferStart(builder)
        if self.array is not None:
            schema.BufferAddData(builder, data)
        return schema.BufferEnd(builder)


class ModelFile:
    """Tensors are known by their index."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT()
        self.graph.name, self.graph.tensors, self.graph.operators = "main", [], []
        self._buffers = [_Buffer()]  # the first is empty by convention
        self._codes: dict[tuple[str, int], int] = {}

    @classmethod
    def read(cls, path: Path) -> "tuple[ModelFile, dict[str, Array]]":
        """With its metadata. Another tool may have written it, so constants are only bytes."""
        model, file = schema.ModelT.InitFromPackedBuf(path.read_bytes()), cls()
        file.graph, file._buffers = model.subgraphs[0], [_Buffer(b.data) for b in model.buffers]
        for operator in file.graph.operators:
            code = model.operatorCodes[operator.opcodeIndex]
            key = _NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)], code.version
            operator.opcodeIndex = file._codes.setdefault(key, len(file._codes))
        return file, {m.name.decode(): model.buffers[m.buffer].data for m in model.metadata or ()}

    def tensor(
        self,
        name: str,
        shape: Sequence[int],
        dtype: type | np.dtype[Any],
        grid: tuple[Sequence[float] | Array, int, int] | None = None,
        data: Array | None = None,
    ) -> int:
        """`grid` is the scales, their zero point, and the axis that they run along."""
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.hasRank = name, [int(size) for size in shape], True
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if grid is not None:
            scales, zero_point, axis = grid
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.asarray(scales, np.float32)
            tensor.quantization.zeroPoint = np.full(len(scales), zero_point, np.int64)
            tensor.quantization.quantizedDimension = axis
        if data is not None:
            tensor.buffer = len(self._buffers)
            self._buffers.append(_Buffer(data))
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(
        self, data: Array, grid: tuple[Sequence[float] | Array, int, int] | None = None
    ) -> int:
        return self.tensor(f"constant_{len(self._buffers)}", data.shape, data.dtype, grid, data)

    def ints(self, values: Sequence[Any] | Array | int) -> int:
        return self.constant(np.array(values, np.int32))

    def shape(self, index: int) -> tuple[int, ...]:
        return tuple(map(int, self.graph.tensors[index].shape))

    def is_int8(self, index: int) -> bool:
        """Whether it holds real values, rounded."""
        return self.dtype(index) == "int8" and self.graph.tensors[index].quantization is not None

    def dtype(self, index: int) -> str:
        return _TYPES[self.graph.tensors[index].type]

    def nbytes(self, index: int) -> int:
        return math.prod(self.shape(index)) * np.dtype(self.dtype(index)).itemsize

    def is_constant(self, index: int) -> bool:
        return bool(self.graph.tensors[index].buffer)

    def values(self, index: int) -> Array:
        return np.asarray(self._buffers[self.graph.tensors[index].buffer].array)

    def kind(self, operator: Any) -> str:
        return list(self._codes)[int(operator.opcodeIndex)][0]

    def activations(self, operator: Any) -> list[int]:
        return [index for index in operator.inputs if not self.is_constant(index)]

    def with_operators(self, operators: Sequence[Any]) -> "ModelFile":
        """A copy, to which more can be added."""
        twin = copy.copy(self)
        twin.graph = copy.copy(self.graph)
        twin._buffers, twin._codes = list(self._buffers), dict(self._codes)
        twin.graph.tensors, twin.graph.operators = list(self.graph.tensors), list(operators)
        return twin

    def compacted(self) -> "ModelFile":
        """Without the tensors, data and codes that nothing uses, and with equal integers once."""
        twin, graph = self.with_operators(list(map(copy.copy, self.graph.operators))), self.graph
        twin.graph.tensors, twin._buffers, twin._codes = [], [_Buffer()], {}
        places, codes = dict[object, int](), list(self._codes)

        def place(index: int) -> int:
            plain = self.is_constant(index) and graph.tensors[index].quantization is None
            key = (
                (self.dtype(index), self.shape(index), self.values(index).tobytes())
                if plain
                else index
            )
            if key not in places:
                places[key] = len(twin.graph.tensors)
                twin.graph.tensors.append(tensor := copy.copy(graph.tensors[index]))
                if tensor.buffer:
                    tensor.buffer = len(twin._buffers)
                    if tensor.name.startswith("constant_"):
                        tensor.name = f"constant_{tensor.buffer}"
                    twin._buffers.append(self._buffers[graph.tensors[index].buffer])
            return places[key]

        for part in (twin.graph, *twin.graph.operators):
            part.inputs, part.outputs = (
                list(map(place, part.inputs)),
                list(map(place, part.outputs)),
            )
        for operator in twin.graph.operators:
            code = codes[operator.opcodeIndex]
            operator.opcodeIndex = twin._codes.setdefault(code, len(twin._codes))
        return twin

    def like(self, index: int, shape: Sequence[int]) -> int:
        """A new tensor with the type and scale of another."""
        model = self.graph.tensors[index]
        twin = self.tensor(f"{model.name}.{len(self.graph.tensors)}", shape, np.float32)
        self.graph.tensors[twin].type = model.type
        self.graph.tensors[twin].quantization = model.quantization
        return twin

    def rearranged(self, index: int, data: Array, repeats: int = 1) -> int:
        """A new constant with the scales of another, which it has so many times over."""
        if (grid := self.graph.tensors[index].quantization) is None:
            return self.constant(data)
        return self.constant(data, (np.tile(grid.scale, repeats), 0, grid.quantizedDimension))

    def repeat(self, operator: Any, inputs: Sequence[int], output: int, **options: Any) -> int:
        """Adds a copy of the operator, on other tensors and with those options changed."""
        self.graph.operators.append(twin := copy.copy(operator))
        twin.inputs, twin.outputs = list(inputs), [output]
        twin.builtinOptions = copy.copy(operator.builtinOptions)
        for name, value in options.items():
            setattr(twin.builtinOptions, name, value)
        return output

    def unscaled(self, index: int, dtype: str, shape: Sequence[int] | None = None) -> int:
        """A new tensor of plain numbers, named after another and by default of its shape."""
        name = f"{self.graph.tensors[index].name}.{len(self.graph.tensors)}"
        return self.tensor(name, self.shape(index) if shape is None else shape, np.dtype(dtype))

    def operator(self, kernel: Kernel, inputs: Sequence[int], *outputs: int, **options: Any) -> int:
        """Returns the first output. `options` are the fields of the operator's options table."""
        version = kernel.int8_version if self.is_int8(inputs[0]) else kernel.float_version
        operator = schema.OperatorT()
        operator.opcodeIndex = self._codes.setdefault((kernel.name, version), len(self._codes))
        operator.inputs, operator.outputs = list(inputs), list(outputs)
        if table := kernel.options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")(**options)
        self.graph.operators.append(operator)
        return outputs[0]

    def save(self, path: Path, metadata: Mapping[str, Array] | None = None) -> None:
        model = schema.ModelT()
        model.version, model.description = 3, "edgecnn"
        model.subgraphs, model.buffers = [self.graph], list(self._buffers)
        for name, content in (metadata or {}).items():
            entry = schema.MetadataT()
            entry.name, entry.buffer = name, len(model.buffers)
            model.metadata = [*(model.metadata or ()), entry]
            model.buffers.append(_Buffer(content))
        model.operatorCodes = []
        for name, version in self._codes:
            code = schema.OperatorCodeT()
            code.builtinCode, code.version = getattr(schema.BuiltinOperator, name), version
            code.deprecatedBuiltinCode = min(code.builtinCode, 127)
            model.operatorCodes.append(code)
        weights = sum(b.array.nbytes for b in self._buffers if b.array is not None)
        size = (
            weights + weights // 32 + 2**22
        )  # with room for scales, or it would be copied to grow
        if size >= flatbuffers.Builder.MAX_BUFFER_SIZE:
            raise EdgeCNNError(
                f"The weights take {weights / 2**30:.1f} GiB, and a TFLite file ends at 2 GiB. "
                f"Use {option('precision', 'int8')} or a smaller model."
            )
        builder = flatbuffers.Builder(size)
        builder.Finish(model.Pack(builder), b"TFL3")
        path.write_bytes(memoryview(builder.Bytes)[builder.Head() :])


def read_operators(path: Path) -> tuple[Operator, ...]:
    """What the file holds. Raises if tflite-runtime 2.14 would not know one of its operators."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return count_operators(list(_operators(schema.Model.GetRootAs(content))))


def _operators(model: Any) -> Iterator[tuple[str, str]]:
    graph = model.Subgraphs(0)
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        code = model.OperatorCodes(operator.OpcodeIndex())
        name = _NAMES[code.BuiltinCode()]
        if code.Version() > _NEWEST.get(name, 0):
            raise EdgeCNNError(
                f"{name} version {code.Version()} is too new for tflite-runtime 2.14."
            )
        kind = _TYPES[graph.Tensors(operator.Outputs(0)).Type()]
        yield name, kind.replace("float", "fp")
