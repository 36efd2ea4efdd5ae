"""Which nodes a DLA runs.

The limits are those of "DLA Supported Layers and Restrictions" in NVIDIA's TensorRT guide, and of
the table of operators in github.com/NVIDIA/Deep-Learning-Accelerator-SW.
"""

from edgecnn.graph.core import Graph, Node

LARGEST, KERNEL, STRIDE, PADDING, WINDOW = 8192, 32, 8, 31, 8
_NATIVE = """
    Abs Add AveragePool Clip Concat Conv ConvTranspose LeakyRelu Max MaxPool Min Mul PRelu Quantize
    Relu Reshape Resize Sigmoid Slice Sub Tanh Transpose
"""
_SINCE_JETPACK_6 = ("Cos", "Div", "Sin", "Softmax")


def obstacle(graph: Graph, node: Node, version: tuple[int, ...]) -> str | None:
    """Why the GPU has to run it, if it has."""
    op, a = node.attrs["onnx"].op if node.op == "Foreign" else node.op, node.attrs
    shapes = [graph.shapes[name] for name in (*graph.activations(node), *node.outputs)]
    known = node.op in _NATIVE.split() or (node.op in _SINCE_JETPACK_6 and version >= (10,))
    if not known:
        return f"the DLA has no {op}"
    if any(len(shape) != 4 for shape in shapes):
        return "the DLA takes only tensors of four axes"
    if max(max(shape) for shape in shapes) > LARGEST:
        return f"an axis is longer than {LARGEST}"
    if node.weighted:
        return _convolution(node, graph.shapes[node.inputs[1]][2:])
    if op.endswith("Pool") and (max(a["kernel_shape"]) > WINDOW or max(a["pads"]) >= WINDOW):
        return f"its window is over {WINDOW}"
    if op == "Concat" and a["axis"] != 1:
        return "the DLA concatenates only channels"
    if op == "Clip" and (a["min"] != 0 or not 1 <= a["max"] <= 127):
        return "the DLA clips only from 0, to between 1 and 127"
    if op == "Resize" and any(new % old for old, new in zip(*shapes, strict=True)):
        return "the DLA enlarges only by whole factors"
    return None


def _convolution(node: Node, kernel: tuple[int, ...]) -> str | None:
    a = node.attrs
    for what, values, most in (
        ("kernel", kernel, KERNEL),
        ("stride", a["strides"], STRIDE if node.op == "Conv" else KERNEL),
        ("padding", a["pads"], PADDING if node.op == "Conv" else 0),
    ):
        if max(values) > most:
            return f"its {what} is over {most}"
    return None
