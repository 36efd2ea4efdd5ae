"""The operators that TFLite Micro has, and activations restated in them."""

from edgecnn.backends.tflite.lowering import fused_activation
from edgecnn.graph.build import Rewriter
from edgecnn.graph.core import Graph, Node
from edgecnn.passes import each_node
from edgecnn.passes.functions import Chain, tabulate_functions

_PLAIN = (
    "ABS ADD ARG_MAX CAST CONCATENATION CONV_2D COS DEPTHWISE_CONV_2D DEQUANTIZE DIV ELU EQUAL "
    "EXP FLOOR FULLY_CONNECTED GATHER GATHER_ND HARD_SWISH LEAKY_RELU LESS LOG LOGISTIC "
    "LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL PAD PRELU "
    "QUANTIZE REDUCE_MAX RELU RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR ROUND "
    "SELECT_V2 SIN SLICE SOFTMAX SQRT STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV "
)
# Of those that we write, with the method of MicroMutableOpResolver that adds each.
RESOLVER_CALLS = {name: f"Add{name.title().replace('_', '')}" for name in _PLAIN.split()}
RESOLVER_CALLS |= {"PADV2": "AddPadV2", "BATCH_MATMUL": "AddBatchMatMul", "CUSTOM": "AddEthosU"}
# Those with a registration that leaves CMSIS-NN's kernels for other types out of the firmware.
INT8_ALONE = (
    *("ADD", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MAXIMUM"),
    *("MAX_POOL_2D", "MINIMUM", "MUL", "PAD", "SOFTMAX", "TRANSPOSE"),
)

_IN_INT8 = ("Add", "Mul", "Sub", "Sigmoid", "Tanh", "HardSwish", "LeakyRelu")


@each_node
def spelled_activations(b: Rewriter, node: Node) -> str | None:
    """A hard sigmoid is a sixth of a ReLU6, which the layer before it can apply."""
    if node.op == "Neg" and node.output not in b.source.exact:  # TFLite negates only floats
        return b.add("Mul", node.inputs[0], -1.0)
    if node.op != "HardSigmoid":
        return None
    x = b.add("Mul", node.inputs[0], 6 * node.attrs.get("alpha", 0.2))
    x = b.add("Add", x, 6 * node.attrs.get("beta", 0.5))
    return b.add("Mul", b.add("Clip", x, min=0.0, max=6.0), 1 / 6)


def tabulate(graph: Graph) -> Graph:
    """Only where we must: a table's indices take four times the RAM, and no NPU looks them up."""

    def native(chain: Chain) -> bool:
        return all(node.op in _IN_INT8 or fused_activation(node) for node in chain.nodes)

    return tabulate_functions(graph, native)
