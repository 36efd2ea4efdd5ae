"""Small ONNX models made in memory, with ONNX Runtime as their reference."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class Net:
    """`net.Relu(x)` appends a node. An array or a number among its inputs becomes a constant.

    Its file states that pixels run from 0 to 1, unless `metadata` is emptied.
    """

    def __init__(self, shape=(1, 3, 12, 10), opset=17, seed=0):
        self.input_shape, self.opset, self.rng = shape, opset, np.random.default_rng(seed)
        self.nodes, self.constants = [], []
        self.metadata = {"Image.NominalPixelRange": "Normalized_0_1"}

    def __getattr__(self, op):
        def add(*inputs, outputs=1, name=None, domain=None, **attrs):
            names = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.nodes.append(helper.make_node(op, inputs, names, name, domain=domain, **attrs))
            return names if outputs > 1 else names[0]

        return add

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape):
        return self.rng.normal(size=shape) * np.sqrt(1.5 / np.prod(shape[1:]))

    def conv(self, x, channels, kernel=3, **attrs):
        weight = self.weight(channels, self.shape(x)[1] // attrs.get("group", 1), kernel, kernel)
        attrs.setdefault("pads", [kernel // 2] * 4)
        return self.Conv(x, weight, self.rng.normal(0, 0.1, channels), **attrs)

    def dense(self, x, size):
        x = self.Flatten(x)
        return self.Gemm(x, self.weight(size, self.shape(x)[1]), np.zeros(size), transB=1)

    def model(self, *outputs):
        source = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.input_shape)
        results = map(helper.make_empty_tensor_value_info, outputs)
        graph = helper.make_graph(self.nodes, "net", [source], list(results), self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(d, 1) for d in {n.domain for n in self.nodes} - {""}]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        helper.set_model_props(model, self.metadata)
        return model

    def shape(self, x):
        if x == "x":
            return tuple(self.input_shape)
        return run(self.model(x), np.zeros(self.input_shape, np.float32))[0].shape

    def save(self, path, *outputs):
        onnx.save(onnx.shape_inference.infer_shapes(self.model(*outputs)), path)
        return path


def run(model, batch):
    """`model` is a proto or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    return session.run(None, {session.get_inputs()[0].name: batch})


def small_classifier(path, seed=0, classes=10, shape=(1, 3, 16, 16)):
    net = Net(shape, seed=seed)
    x = net.Relu(net.conv("x", 8, strides=[2, 2]))
    x = net.Relu(net.Add(net.conv(x, 8), x))
    net.dense(x, classes)
    net.nodes[-1].output[0] = "logits"
    return net.save(path, "logits")


def snr(expected, actual):
    expected, actual = np.float64(expected), np.float64(actual)
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((actual - expected) ** 2), 1e-300))
