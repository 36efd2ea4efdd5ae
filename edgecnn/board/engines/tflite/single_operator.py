"""One operator of a .tflite file as a model of its own. A board has no library for the format."""

from __future__ import annotations

import struct
from typing import Sequence

_SUBGRAPHS = 2  # fields of the schema's Model, and then of its SubGraph
_INPUTS, _OUTPUTS, _OPERATORS = 1, 2, 3


def single_operator_model(
    content: bytes, index: int, inputs: Sequence[int], outputs: Sequence[int]
) -> bytes:
    """`inputs` and `outputs` are tensors' indices."""
    data = bytearray(content)
    graph = _follow(data, _follow(data, _field(data, _follow(data, 0), _SUBGRAPHS)) + 4)
    operators = _follow(data, _field(data, graph, _OPERATORS))
    first, chosen = operators + 4, _follow(data, operators + 4 + 4 * index)
    struct.pack_into("<II", data, operators, 1, chosen - first)
    for number, tensors in ((_INPUTS, inputs), (_OUTPUTS, outputs)):
        data += bytes(-len(data) % 4)
        place = _field(data, graph, number)
        struct.pack_into("<I", data, place, len(data) - place)
        data += struct.pack(f"<I{len(tensors)}i", len(tensors), *tensors)
    return bytes(data)


def _follow(data: bytearray, place: int) -> int:
    """An offset counts from where it stands. A vector begins with its length."""
    return int(place + struct.unpack_from("<I", data, place)[0])


def _field(data: bytearray, table: int, number: int) -> int:
    """A table begins with the way back to the list of its fields' places."""
    places = table - struct.unpack_from("<i", data, table)[0]
    return int(table + struct.unpack_from("<H", data, places + 4 + 2 * number)[0])
