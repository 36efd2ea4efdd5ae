"""Which tensors cannot be negative, whatever the image."""

from edgecnn.graph.core import Graph

_ALWAYS = ("Abs", "Exp", "HardSigmoid", "Relu", "Sigmoid", "Softmax", "Softplus", "Sqrt")
_IF_INPUTS_ARE = (
    *("Add", "AveragePool", "Concat", "Gather", "Max", "MaxPool", "Mul", "Quantize", "ReduceMax"),
    *("ReduceMean", "ReduceSum", "Reshape", "Resize", "Slice", "Transpose"),
)


def non_negative(graph: Graph) -> set[str]:
    names: set[str] = set()
    for node in graph.nodes:
        if not node.foreign and (
            node.op in _ALWAYS
            or (node.op == "Clip" and node.attrs["min"] >= 0)
            or (node.op in _IF_INPUTS_ARE and names.issuperset(node.inputs))
        ):
            names.add(node.output)
    return names
