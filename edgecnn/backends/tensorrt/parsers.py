"""What each TensorRT's ONNX parser accepts, of opset 13. 8.2 is the oldest that we serve."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parser:
    """What a version `adds` to the one before: operators, and the abilities named below.

    `source` is a branch of github.com/onnx/onnx-tensorrt, its commit, and the file whose
    DEFINE_BUILTIN_OP_IMPORTER lines were read.
    """

    version: tuple[int, int]
    source: str
    adds: str


CUBIC = "cubic-Resize"
HALF_BOUNDS = (
    "fp16-bounds"  # earlier, Clip's bounds and Pad's value are read as fp32, whatever they are
)
INT8_WEIGHTS = "int8-weights"  # by users' reports, an int8 constant may be refused earlier

PARSERS = (
    Parser(
        (8, 2),
        "8.2-GA f42daee builtin_op_importers.cpp",
        """
        Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization
        Cast Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum
        DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten
        Floor GRU Gather GatherElements GatherND Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool
        Greater GreaterOrEqual HardSigmoid Identity If InstanceNormalization IsNaN LRN LSTM
        LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul Max MaxPool
        Mean Min Mul Neg NonMaxSuppression Not Or PRelu Pad Pow QuantizeLinear RNN RandomUniform
        RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
        ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize
        ReverseSequence Round Scan Scatter ScatterElements ScatterND Selu Shape Sigmoid Sign Sin
        Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh
        ThresholdedRelu Tile TopK Transpose Unsqueeze Upsample Where
        """,
    ),
    Parser((8, 4), "8.4-GA 63d626b builtin_op_importers.cpp", "Shrink Xor"),
    Parser(
        (8, 5),
        "8.5-GA fdeeaca builtin_op_importers.cpp",
        "MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign "
        f"{CUBIC} {HALF_BOUNDS}",
    ),
    Parser((8, 6), "8.6-GA ee0b139 builtin_op_importers.cpp", "IsInf"),
    Parser((10, 0), "10.0-GA 73f629e onnxOpImporters.cpp", f"Hardmax {INT8_WEIGHTS}"),
)
SINCE = {name: parser.version for parser in PARSERS for name in parser.adds.split()}
