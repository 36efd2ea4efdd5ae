"""Which tensors cannot be negative, whatever the image."""

from edgecnn.graph.core import Graph


def non_negative(graph: Graph) -> set[str]:
    operands = {name for node in graph.nodes if not node.weighted for name in node.inputs}
    names = {
        name for name in operands & graph.constants.keys() if (graph.constants[name] >= 0).all()
    }
    for node in graph.nodes:
        inherits = node.operator.keeps_sign and names.issuperset(node.inputs)
        if inherits or node.operator.bounds(node.attrs)[0] >= 0:
            names.add(node.output)
    return names
