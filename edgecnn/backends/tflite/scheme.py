"""Which tensors of a TFLite graph are int8, and which must share a scale."""

from edgecnn.calibration.scheme import Affine, Scheme
from edgecnn.graph.build import Rewriter, rewrite
from edgecnn.graph.core import Graph, Node

# These kernels copy or compare stored values, so what goes in and what comes out share a scale.
_SAME_SCALE = (
    *("Concat", "Gather", "Max", "MaxPool", "Min", "Pad", "ReduceMax", "Reshape", "Resize"),
    *("Slice", "Transpose"),
)
_FIXED_OUTPUTS = {
    "LogSoftmax": Affine(16 / 256, 127),
    "Sigmoid": Affine(1 / 256, -128),
    "Softmax": Affine(1 / 256, -128),
    "Tanh": Affine(1 / 128, 0),
}


def fused_activation(node: Node) -> str | None:
    """TFLite's name for `node` as the last step of another operator, if it can be one."""
    if node.foreign:
        return None
    if node.op == "Clip":
        return {(0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1"}.get(
            (node.attrs["min"], node.attrs["max"])
        )
    return "RELU" if node.op == "Relu" else None


def fusions(graph: Graph) -> dict[str, Node]:
    """The activation that each operator applies itself, by the tensor that is then never stored."""
    sole = graph.sole_readers()
    return {
        node.output: sole[node.output]
        for node in graph.nodes
        if (node.weighted or (node.op in ("Add", "Sub", "Mul") and not node.foreign))
        and node.output in sole
        and fused_activation(sole[node.output])
    }


def integer_scheme(graph: Graph) -> Scheme:
    rewrite(graph, _rescale_before_joining)
    fused = fusions(graph)
    groups = {graph.input: [graph.input]}
    for node in graph.nodes:
        operands = node.inputs[:1] if node.weighted else node.inputs
        for name in (*operands, node.output):
            if name not in fused:
                groups.setdefault(name, [name])
        if node.op in _SAME_SCALE:
            merged = [*dict.fromkeys(n for name in (*operands, node.output) for n in groups[name])]
            groups |= dict.fromkeys(merged, merged)
    return Scheme(
        groups=tuple(dict.fromkeys(map(tuple, groups.values()))),
        layers={node.output: 127 for node in graph.nodes if node.weighted},
        grid="asymmetric",
        integer_bias=True,
        fixed={node.output: grid for node in graph.nodes if (grid := _fixed_output(node))},
        fused={name: activation.output for name, activation in fused.items()},
        pinned=(graph.input, *graph.outputs.values()),
    )


def _rescale_before_joining(b: Rewriter, node: Node) -> str | None:
    """A scale that an operator dictates cannot grow to cover its neighbours in a join."""
    if node.op not in ("Concat", "Max", "Min", "Pad") or node.attrs.get("value") == 0:
        return None
    inputs = [b.add("Quantize", x) if _has_fixed_scale(b, x) else x for x in node.inputs]
    return None if inputs == node.inputs else b.add(node.op, *inputs, **node.attrs)


def _has_fixed_scale(b: Rewriter, name: str) -> bool:
    while node := b.producer(name, *_SAME_SCALE):
        name = node.inputs[0]
    node = b.producer(name, "Table", *_FIXED_OUTPUTS)
    return node is not None and _fixed_output(node) is not None


def _fixed_output(node: Node) -> Affine | None:
    if node.op == "Table" and "top" in node.attrs:
        return Affine.covering(0, node.attrs["top"], "asymmetric")
    return _FIXED_OUTPUTS.get(node.op)
