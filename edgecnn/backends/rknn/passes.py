"""Equal forms that Rockchip's NPUs compute more exactly, or do not leave to the CPU."""

import math
from collections.abc import Mapping

import numpy as np

from edgecnn.graph.build import Rewriter
from edgecnn.graph.core import Graph, Node
from edgecnn.passes import each_node

_WINDOW = 7  # the widest that the toolkit itself gives a pool


@each_node
def means_in_stages(b: Rewriter, node: Node) -> str | None:
    """The toolkit makes such stages too, but rounds them all on a scale that suits none."""
    if node.op != "ReduceMean" or node.attrs["axes"] != [2, 3]:
        return None
    x, (_, channels, *sizes) = node.inputs[0], b.shape(node.inputs[0])
    if len(sizes) != 2 or node.output in b.source.exact:
        return None
    while sizes != [1, 1]:
        window = [
            min(range(_WINDOW, min(size, 2) - 1, -1), key=lambda n: -size % n) for size in sizes
        ]
        left = [math.ceil(size / side) for size, side in zip(sizes, window, strict=True)]
        pads = [0, 0, *(-size % side for size, side in zip(sizes, window, strict=True))]
        weight = np.full((channels, 1, *window), math.prod(left) / math.prod(sizes), np.float32)
        x = b.conv(x, weight, np.zeros(channels), strides=window, pads=pads, group=channels)
        sizes = left
    return x


@each_node
def focus_as_convolution(b: Rewriter, node: Node) -> str | None:
    """Some YOLOs begin by joining every other pixel, in four slices. Those would run on the CPU,
    and a wider kernel can read the same pixels where they are."""
    joined = b.producer(node.inputs[0], "Concat") if node.op == "Conv" else None
    a = node.attrs
    if not joined or joined.attrs["axis"] != 1 or a["group"] > 1 or a["dilations"] != [1, 1]:
        return None
    parts = [_sliced(b, name) for name in joined.inputs]
    x, (_, channels, *sizes) = parts[0][0], b.shape(parts[0][0])
    step = parts[0][1][2].step
    phases = [[range(start, size, step) for start in range(step)] for size in sizes]
    for source, (batch, taken, rows, columns) in parts:
        whole = source == x and (len(batch), len(taken)) == b.shape(x)[:2]
        if step < 2 or not whole or rows not in phases[0] or columns not in phases[1]:
            return None
    if any(size % step for size in sizes):
        return None
    old = b.constants[node.inputs[1]]
    weight = np.zeros((len(old), channels, *(step * side for side in old.shape[2:])), np.float32)
    for (_, (*_, rows, columns)), taps in zip(parts, np.split(old, len(parts), 1), strict=True):
        weight[..., rows.start :: step, columns.start :: step] += taps
    window = {key: [step * n for n in a[key]] for key in ("strides", "pads")}
    return b.conv(x, weight, b.constants[node.inputs[2]], **window)


def _sliced(b: Rewriter, name: str) -> tuple[str, list[range]]:
    """The tensor that it is a part of, and its indices there."""
    if not (node := b.producer(name, "Slice")):
        return name, list(map(range, b.shape(name)))
    source, indices = _sliced(b, node.inputs[0])
    keys = ("axes", "starts", "ends", "steps")
    for axis, *span in zip(*(node.attrs[key] for key in keys), strict=True):
        indices[axis] = indices[axis][slice(*span)]
    return source, indices


@each_node
def functions_before_moves(b: Rewriter, node: Node) -> str | None:
    """The NPU applies a function only to a feature map, so the CPU would have to make one again."""
    moves, x = list[Node](), node.inputs[0]
    while (
        node.pointwise and len(node.inputs) == 1 and (move := b.feeder(x, "Reshape", "Transpose"))
    ):
        moves.append(move)
        x = move.inputs[0]
    if not moves or len(b.shape(x)) != 4 or node.output in b.source.exact:
        return None
    y = b.add(node.op, x, **node.attrs)
    for move in reversed(moves):
        y = b.add(move.op, y, **move.attrs)
    return y


@each_node
def levels_joined_as_maps(b: Rewriter, node: Node) -> str | None:
    """A detector turns each level into a list of anchors, and joins the lists. The CPU would make
    each list. Stacked as feature maps of one width, the levels need only one such step."""
    if node.op != "Concat" or node.attrs["axis"] != 1 or b.shape(node.output)[0] != 1:
        return None
    lists = (b.producer(name, "Reshape") for name in node.inputs)
    turns = [each and b.producer(each.inputs[0], "Transpose") for each in lists]
    maps = [turn.inputs[0] for turn in turns if turn and turn.attrs["perm"] == [0, 2, 3, 1]]
    if len(maps) < len(turns) or len({b.shape(x)[:2] for x in maps}) > 1:
        return None
    (batch, channels, *_), width = b.shape(maps[0]), math.gcd(*(b.shape(x)[3] for x in maps))
    if batch > 1:
        return None
    rows = (b.reshape(x, (1, channels, math.prod(b.shape(x)[2:]) // width, width)) for x in maps)
    joined = b.transpose(b.add("Concat", *rows, axis=2), (0, 2, 3, 1))
    return b.reshape(joined, b.shape(node.output))


def before_reshapes(graph: Graph) -> Mapping[str, str]:
    """The outputs, without a last reshape. That would run on the CPU, and moves no value."""
    producers, outputs = graph.producers(), dict(graph.outputs)
    for public, name in outputs.items():
        node = producers.get(name)
        if node and node.op == "Reshape" and node.inputs[0] in producers:
            outputs[public] = node.inputs[0]
    return outputs
