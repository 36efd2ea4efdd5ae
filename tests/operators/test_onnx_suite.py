"""The onnx package's own tests of single nodes, through the importer and a float TFLite file."""

import warnings
from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import numpy_helper

from edgecnn import EdgeCNNError
from edgecnn.backends import backend_for
from edgecnn.board.spec import Precision, Tensor
from edgecnn.calibration.scheme import Plan
from edgecnn.devices import find_device
from edgecnn.export.convert import Imported
from edgecnn.frontend.source import Source

pytestmark = pytest.mark.slow

VISION = """
    Abs Add ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Celu Clip Concat Conv
    ConvTranspose DepthToSpace Div Dropout Einsum Elu Erf Exp Expand Flatten Floor Gather Gelu Gemm
    GlobalAveragePool GlobalMaxPool GridSample GroupNormalization HardSigmoid HardSwish Identity
    InstanceNormalization LRN LayerNormalization LeakyRelu Log LogSoftmax LpNormalization LpPool
    MatMul Max MaxPool Mean MeanVarianceNormalization Min Mish Mul Neg PRelu Pad Pow
    RMSNormalization Reciprocal ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum
    ReduceSumSquare Relu Reshape Resize Selu Sigmoid Slice Softmax Softplus Softsign SpaceToDepth
    Split Sqrt Squeeze Sub Sum Swish Tanh Tile Transpose Unsqueeze
"""
# These run a second time with all of their operands as inputs, and with integers too.
INDEXING = """
    And Cos CumSum Equal Gather GatherElements GatherND Greater GreaterOrEqual GridSample IsNaN Less
    LessOrEqual Not OneHot Or ReduceLogSum ReduceLogSumExp Round ScatterElements ScatterND Sign Sin
    ThresholdedRelu TopK Trilu Where Xor
"""
SETTINGS = ("CumSum", "OneHot", "ReduceLogSum", "ReduceLogSumExp", "TopK", "Trilu")


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        found = collect_testcases(None)
    single = (case for case in found if len(case.model.graph.node) == 1)
    return [case for case in single if "expanded" not in case.name and "training" not in case.name]


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def outcome(case, live, types, folder):
    """With the first `live` operands as inputs and the rest constant. None if it does not apply."""
    inputs, outputs = map(arrays, case.data_sets[0])
    if not all(isinstance(x, np.ndarray | np.generic) for x in inputs + outputs):
        return None
    if not all(x.size and x.dtype.name in types for x in inputs[:live]):
        return None
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, op = model.graph, model.graph.node[0].op_type
    if op == "Cast" and outputs[0].dtype not in (np.float16, np.float64):
        return None
    if op in ("LayerNormalization", "Dropout"):  # their other outputs are for training
        del graph.output[1:], graph.node[0].output[1:], outputs[1:]
    for value, array in list(zip(graph.input, inputs, strict=True))[live:]:
        graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
    del graph.input[live:]
    ends = tuple(Tensor(v.name, x.shape) for v, x in zip(graph.input, inputs, strict=False))
    backend = backend_for(find_device("arm", None), Precision.FP32)
    try:
        source = Source(case.name, ends, None, None, lambda: ir.from_proto(model))
        written = backend.write(Imported.of(source, backend).for_target(), Plan(), folder)
    except EdgeCNNError:
        return "refused"
    runner = Interpreter(model_content=(folder / "model.tflite").read_bytes(), num_threads=1)
    runner.allocate_tensors()
    for place, tensor, x in zip(runner.get_input_details(), written.inputs, inputs, strict=False):
        runner.set_tensor(place["index"], tensor.encode(x))
    runner.invoke()
    for place, tensor, y in zip(runner.get_output_details(), written.outputs, outputs, strict=True):
        got = tensor.decode(runner.get_tensor(place["index"]))
        alike = got.shape == y.shape and (y.dtype.kind not in "biu" or got.dtype == y.dtype)
        if not alike or not np.allclose(got, y.astype(np.float32), 1e-3, 1e-5, equal_nan=True):
            return "wrong"
    return "right"


def tally(outcomes):
    assert not [name for name, result in outcomes.items() if result == "wrong"]
    return Counter(filter(None, outcomes.values()))


def of(cases, ops):
    return [(c, op) for c in cases if (op := c.model.graph.node[0].op_type) in ops.split()]


def test_the_operators_of_vision_models(cases, tmp_path):
    outcomes = {c.name: outcome(c, 1, ["float32"], tmp_path) for c, _ in of(cases, VISION)}
    assert tally(outcomes)["right"] >= 490


@pytest.mark.parametrize("live", [1, 3])
def test_indices_and_truths(live, cases, tmp_path):
    types = ["float32", "int32", "int64", "bool"]
    outcomes = {
        case.name: outcome(case, 1 if op in SETTINGS else live, types, tmp_path)
        for case, op in of(cases, INDEXING)
    }
    assert tally(outcomes)["right"] >= 115
