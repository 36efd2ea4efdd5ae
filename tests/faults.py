"""Planting faults in the files that the writers make.

A layer is known by its number of output channels, which the tests' models keep distinct.
"""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import numpy_helper

from edgecnn.backends.onnx import file as onnx_file
from edgecnn.backends.tflite import file as tflite_file


def plant(monkeypatch, fault):
    """`fault` is called with each file's editor, just before the runtime gets that file."""

    def to_bytes(model, inputs=(), to_bytes=onnx_file.to_bytes):  # OpenVINO converts this too
        fault(OnnxEditor(model))
        return to_bytes(model, inputs)

    def save(program, path, save=tflite_file.save):
        save(program, path)
        model = schema.ModelT.InitFromPackedBuf(bytearray(path.read_bytes()))
        fault(TfliteEditor(model))
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        path.write_bytes(builder.Output())

    monkeypatch.setattr(onnx_file, "to_bytes", to_bytes)
    monkeypatch.setattr(tflite_file, "save", save)


class Editor:
    def scale(self, channels, factor):
        for weight, scales, bias in self.layers(channels):
            self.change(scales or weight, lambda x: x * x.dtype.type(factor))
            self.scale_bias(bias, factor)

    def swap_channels(self, channels):
        for weight, scales, bias in self.layers(channels):
            for values in filter(None, (weight, scales, bias, self.bias_scales(bias))):
                self.change(values, lambda x: x[[1, 0, *range(2, len(x))]])

    def kill(self, channels):
        for weight, _, _ in self.layers(channels):
            self.change(weight, np.zeros_like)

    def bias_scales(self, bias):
        return None

    def scale_bias(self, bias, factor):
        self.change(self.bias_scales(bias) or bias, lambda x: x * x.dtype.type(factor))


class OnnxEditor(Editor):
    def __init__(self, model):
        self.graph = model.graph
        self.stored = {tensor.name: tensor for tensor in self.graph.initializer}
        self.makers = {node.output[0]: node for node in self.graph.node}

    def nodes(self, channels):
        weighted = (node for node in self.graph.node if node.op_type in ("Conv", "Gemm"))
        return [node for node in weighted if self.stored[node.input[2]].dims == [channels]]

    def layers(self, channels):
        for node in self.nodes(channels):
            integer = self.makers.get(node.input[1])
            yield *(integer.input[:2] if integer else (node.input[1], None)), node.input[2]

    def change(self, name, function):
        values = np.asarray(function(numpy_helper.to_array(self.stored[name])))
        self.stored[name].CopyFrom(numpy_helper.from_array(values, name))

    def shift_zero_point(self, channels, steps):
        for node in self.nodes(channels):
            reader = self.makers[node.input[0]]
            zero = numpy_helper.to_array(self.stored[reader.input[2]])
            self.graph.initializer.append(numpy_helper.from_array(zero + steps, "wrong zero"))
            reader.input[2] = "wrong zero"

    def swap_outputs(self):
        if len(self.graph.output) == 2:
            first, second = (self.makers[output.name].input for output in self.graph.output)
            first[0], second[0] = second[0], first[0]

    def flip_padding(self, channels):
        for node in self.nodes(channels):
            [pads] = (a.ints for a in node.attribute if a.name == "pads")
            pads[:] = [*pads[2:], *pads[:2]]

    def overflow(self, channels):
        """What the layer reads no longer fits its type."""
        for node in self.nodes(channels):
            reader = self.makers.get(node.input[0])
            if reader.op_type == "DequantizeLinear":
                self.change(reader.input[1], lambda x: x / np.float32(8))
            else:
                self.change(node.input[1], lambda x: np.sign(x) * np.finfo(x.dtype).max)


class TfliteEditor(Editor):
    def __init__(self, model):
        self.model, self.graph = model, model.subgraphs[0]
        self.tensors = self.graph.tensors

    def operators(self, *names):
        codes = [getattr(schema.BuiltinOperator, name) for name in names]
        kinds = [code.builtinCode for code in self.model.operatorCodes]
        return [op for op in self.graph.operators if kinds[op.opcodeIndex] in codes]

    def operands(self, channels):
        for op in self.operators("CONV_2D", "FULLY_CONNECTED"):
            x, weight, bias = (self.tensors[index] for index in op.inputs)
            if weight.shape[0] == channels:
                yield x, weight, bias

    def layers(self, channels):
        return [(weight, weight.quantization, bias) for _, weight, bias in self.operands(channels)]

    def bias_scales(self, bias):
        return bias.quantization

    def change(self, item, function):
        if isinstance(item, schema.QuantizationParametersT):
            item.scale = function(item.scale)
            return
        types = schema.TensorType
        dtype = {types.INT8: np.int8, types.INT32: np.int32, types.FLOAT32: np.float32}[item.type]
        buffer = self.model.buffers[item.buffer]
        values = function(buffer.data.view(dtype).reshape(item.shape))
        buffer.data = np.ascontiguousarray(values, dtype).ravel().view(np.uint8)

    def shift_zero_point(self, channels, steps):
        """Inside the file a tensor's writer and readers share it, so only an end can be wrong."""
        copies = [self.graph.inputs[0]]  # and whatever only moves its values, and keeps its grid
        for op in self.operators("PAD", "RESHAPE"):
            if op.inputs[0] in copies:
                copies.append(op.outputs[0])
        wrong = self.tensors[copies[0]].quantization.zeroPoint + steps
        for index in copies:
            self.tensors[index].quantization.zeroPoint = wrong

    def swap_outputs(self):
        self.graph.outputs = list(self.graph.outputs)[::-1]

    def flip_padding(self, channels):
        for op in self.operators("PAD"):
            self.change(self.tensors[op.inputs[1]], lambda pads: pads[:, ::-1])

    def overflow(self, channels):
        for x, weight, bias in self.operands(channels):
            if x.quantization is None:
                self.change(weight, lambda w: np.sign(w) * np.finfo(np.float32).max)
                continue
            self.change(x.quantization, lambda scale: scale / 8)
            self.change(bias.quantization, lambda scale: scale / 8)
            self.change(bias, lambda values: values * 8)
