"""Which of the operators that we write NXP's delegates take, as of their release lf-6.6.3-1.0.0.

Each also has limits on sizes and strides. The count that the board gives shows those.
"""

_BOTH = """ABS ADD ARG_MAX AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D EXP
FULLY_CONNECTED GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MUL PAD
PRELU QUANTIZE RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SLICE SOFTMAX
STRIDED_SLICE SUB TANH TRANSPOSE TRANSPOSE_CONV"""
_ONLY_VX = """BATCH_MATMUL CAST DEQUANTIZE DIV ELU EQUAL FLOOR GATHER GATHER_ND LESS MIRROR_PAD NEG
NOT_EQUAL REDUCE_MAX SELECT_V2 SIN SQRT SUM"""

ACCEPTED = {
    # op_map.cc of github.com/nxp-imx/tflite-vx-delegate-imx
    "vx": frozenset(f"{_BOTH} {_ONLY_VX}".split()),
    # ethosu_supported_ops.cc of github.com/nxp-imx/tflite-ethosu-delegate-imx
    "ethos-u65": frozenset(_BOTH.split()),
}
