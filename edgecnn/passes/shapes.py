"""Rewrites of how values are arranged."""

import math

from edgecnn.graph.build import Rewriter
from edgecnn.graph.core import Node
from edgecnn.passes import each_node


@each_node
def merge_moves(b: Rewriter, node: Node) -> str | None:
    """Two reshapes, or two transposes, are one."""
    before = b.producer(node.inputs[0], node.op) if node.op in ("Reshape", "Transpose") else None
    if before is None:
        return None
    if node.op == "Reshape":
        return b.reshape(before.inputs[0], node.attrs["shape"])
    return b.transpose(before.inputs[0], [before.attrs["perm"][a] for a in node.attrs["perm"]])


@each_node
def slice_one_part(b: Rewriter, node: Node) -> str | None:
    """A slice of a concat that lies within one part need not share a scale with the others."""
    concat = b.producer(node.inputs[0], "Concat") if node.op == "Slice" else None
    if concat is None:
        return None
    spans = dict(enumerate(map(range, *(node.attrs[key] for key in ("starts", "ends", "steps")))))
    axis = concat.attrs["axis"]
    for part in concat.inputs:
        span, size = spans[axis], b.shape(part)[axis]
        if span.start >= 0 and span.stop <= size and part not in b.constants:
            return b.slice(part, spans)
        spans[axis] = range(span.start - size, span.stop - size, span.step)
    return None


@each_node
def fewer_axes(b: Rewriter, node: Node) -> str | None:
    """TFLite's kernels take four axes. Beyond that, neighbours that a node treats alike merge."""
    shape, attrs = b.shape(node.output), node.attrs
    if len(shape) <= 4 or not (node.op == "Slice" or "axes" in attrs or node.pointwise):
        return None
    if node.pointwise and len(node.inputs) == 1 and node.op != "Table":
        return None
    shapes = [b.shape(x) for x in node.inputs if b.shape(x)]
    runs: dict[int, list[int]] = {}
    previous: object = None
    for axis in (a for a in range(len(shape)) if any(each[a] > 1 for each in shapes)):
        treatment = [each[axis] == shape[axis] for each in shapes]
        if treatment != previous or (node.op == "Slice" and not treatment[0]):
            runs[axis] = []
        runs[max(runs)].append(axis)
        previous = treatment

    def merged(x: str) -> str:
        sizes = b.shape(x)
        return b.reshape(
            x, [math.prod(sizes[a] for a in run) for run in runs.values()] if sizes else ()
        )

    inputs, changed = list(map(merged, node.inputs)), dict(enumerate(runs))
    changed = {new: old for new, old in changed.items() if shapes[0][old] != shape[old]}
    if node.op == "Slice":
        bounds = [attrs[key] for key in ("starts", "ends", "steps")]
        y = b.slice(
            inputs[0], {new: range(*(x[old] for x in bounds)) for new, old in changed.items()}
        )
    elif node.pointwise:
        y = b.add(node.op, *inputs, **attrs)
    else:
        y = b.add(node.op, *inputs, axes=list(changed)) if changed else inputs[0]
    return b.reshape(y, shape)


@each_node
def fold_pad(b: Rewriter, node: Node) -> str | None:
    """Zero padding before a convolution is the convolution's own."""
    pad = b.producer(node.inputs[0], "Pad") if node.op == "Conv" else None
    if pad is None or pad.attrs["mode"] != "constant" or pad.attrs["value"] != 0:
        return None
    pads = pad.attrs["pads"]
    if any(pads[:2] + pads[4:6]):
        return None
    total = [p + q for p, q in zip(pads[2:4] + pads[6:], node.attrs["pads"], strict=True)]
    return b.add("Conv", pad.inputs[0], *node.inputs[1:], **(node.attrs | {"pads": total}))


@each_node
def flatten_channels_last(b: Rewriter, node: Node) -> str | None:
    """Reorder a dense layer's weights, so that it flattens feature maps as they lie in memory."""
    flatten = b.producer(node.inputs[0], "Reshape") if node.op == "Linear" else None
    if flatten is None or b.producer(flatten.inputs[0], "Transpose"):
        return None
    maps = b.shape(flatten.inputs[0])
    flat = (maps[0], math.prod(maps[1:]))
    if len(maps) != 4 or b.shape(flatten.output) != flat or flat[1] == max(maps[1:]):
        return None
    weight = b.constants[node.inputs[1]]
    weight = weight.reshape(-1, *maps[1:]).transpose(0, 2, 3, 1).reshape(weight.shape)
    x = b.reshape(b.transpose(flatten.inputs[0], (0, 2, 3, 1)), flat)
    return b.add("Linear", x, weight, node.inputs[2])
