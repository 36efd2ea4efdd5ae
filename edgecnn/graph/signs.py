"""Which tensors cannot be negative, whatever the image."""

from edgecnn.graph.core import Graph

_ALWAYS = ("Abs", "Exp", "HardSigmoid", "Relu", "Sigmoid", "Softmax", "Softplus", "Sqrt")
_IF_INPUTS_ARE = (
    *("Add", "AveragePool", "Concat", "Gather", "Max", "MaxPool", "Mul", "Quantize", "ReduceMax"),
    *("ReduceMean", "ReduceSum", "Reshape", "Resize", "Slice", "Transpose"),
)


def non_negative(graph: Graph) -> set[str]:
    operands = {name for node in graph.nodes if not node.weighted for name in node.inputs}
    names = {
        name for name in operands & graph.constants.keys() if (graph.constants[name] >= 0).all()
    }
    for node in graph.nodes:
        if not node.foreign and (
            node.op in _ALWAYS
            or (node.op == "Clip" and node.attrs["min"] >= 0)
            or (node.op in _IF_INPUTS_ARE and names.issuperset(node.inputs))
        ):
            names.add(node.output)
    return names
