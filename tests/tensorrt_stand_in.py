"""A stand-in for a GPU: the `tensorrt` module and the CUDA driver, computing in ONNX Runtime.

It checks that the engine class makes the right calls in the right order, and proves nothing about
TensorRT's results or speed. test_tensorrt_engine.py holds it to the real module's signatures.
"""

import ctypes
import enum
import itertools
import sys
import threading
import types
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


class Driver:
    """Copies wait in the stream until it is synchronised, as asynchronous ones may."""

    def __init__(self, name):
        self.name, self.memory, self.queue = name, {}, []
        self._thread, self._addresses = threading.local(), itertools.count(1)

    @property
    def current(self):
        """Each thread has a current context of its own."""
        return getattr(self._thread, "context", None) == 1

    def cuInit(self, flags):
        return 0 if self.name else 100

    def cuGetErrorString(self, error, text):
        text._obj.value = {2: b"out of memory", 100: b"no CUDA-capable device is detected"}[error]
        return 0

    def cuDeviceGet(self, device, ordinal):
        return 0

    def cuDevicePrimaryCtxRetain(self, context, device):
        context._obj.value = 1
        return 0

    def cuCtxSetCurrent(self, context):
        self._thread.context = context.value
        return 0

    def cuStreamCreate(self, stream, flags):
        stream._obj.value = 7
        return 0

    def cuDeviceGetName(self, name, length, device):
        name.value = self.name.encode()
        return 0

    def cuDeviceGetAttribute(self, value, attribute, device):
        value._obj.value = {75: 8, 76: 7}[attribute]
        return 0

    def cuMemAlloc_v2(self, address, size):
        assert self.current
        address._obj.value = next(self._addresses) << 40  # does not fit a C int
        self.memory[address._obj.value] = ctypes.create_string_buffer(size.value)
        return 0

    def cuMemcpyHtoDAsync_v2(self, device, host, size, stream):
        assert self.current and size.value == len(self.memory[device.value])
        self.queue.append(lambda: ctypes.memmove(self.memory[device.value], host, size.value))
        return 0

    def cuMemcpyDtoHAsync_v2(self, host, device, size, stream):
        assert size.value == len(self.memory[device.value])
        self.queue.append(lambda: ctypes.memmove(host, self.memory[device.value], size.value))
        return 0

    def cuStreamSynchronize(self, stream):
        while self.queue:
            self.queue.pop(0)()
        return 0

    def cuMemFree_v2(self, address):
        del self.memory[address.value]
        return 0

    def cuStreamDestroy_v2(self, stream):
        return 0


class Logger:
    WARNING = 2

    def __init__(self, min_severity):
        pass


class ILayer:
    def __init__(self, name):
        self.name, self.precision, self.output_type = name, None, None

    def set_output_type(self, index, dtype):
        self.output_type = dtype


class INetworkDefinition:
    def __init__(self):
        self.flags, self.layers, self.model = 0, [], b""

    @property
    def num_layers(self):
        return len(self.layers)

    def get_layer(self, index):
        return self.layers[index]


class OnnxParser:
    def __init__(self, network, logger):
        self.network, self.errors = network, []
        sys.modules["tensorrt"].init_libnvinfer_plugins(logger, "")

    @property
    def num_errors(self):
        return len(self.errors)

    def get_error(self, index):
        return self.errors[index]

    def parse(self, model):
        if sys.modules["tensorrt"].major < 10 and not self.network.flags & 1:
            self.errors.append("only networks with an explicit batch dimension are supported")
        self.network.model = model
        self.network.layers = [ILayer(x.name) for x in onnx.load_from_string(model).graph.node]
        return not self.errors


class ITimingCache:
    """It holds a + for each build."""

    def __init__(self, content):
        self.content = content

    def serialize(self):
        return self.content


class IProgressMonitor:
    pass


class IBuilderConfig:
    def __init__(self):
        self.flags, self.timings = {"TF32"}, None

    def create_timing_cache(self, serialized_timing_cache):
        content = bytes(serialized_timing_cache)
        return None if content.strip(b"+") else ITimingCache(content)

    def set_timing_cache(self, cache, ignore_mismatch):
        self.timings = cache
        return True

    def get_timing_cache(self):
        return self.timings

    def set_memory_pool_limit(self, pool, pool_size):
        pass

    def set_flag(self, flag):
        self.flags.add(flag.name)

    def clear_flag(self, flag):
        self.flags.discard(flag.name)


class Builder:
    def __init__(self, logger):
        self.module = sys.modules["tensorrt"]
        self.num_DLA_cores = self.module.dlas

    def create_network(self, flags):
        network = INetworkDefinition()
        network.flags = flags
        return network

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        self.module.builds.append((network, config))
        config.timings.content += b"+"
        if monitor := vars(config).get("progress_monitor"):
            monitor.phase_start("Building", None, 2)
            monitor.phase_start("Timing", "Building", 5)
            monitor.step_complete("Timing", 0)
            monitor.phase_finish("Timing")
            monitor.step_complete("Building", 0)
            monitor.step_complete("Building", 1)
        return self.module.signature + network.model


class Runtime:
    def __init__(self, logger):
        self.module = sys.modules["tensorrt"]
        self.num_DLA_cores = self.module.dlas

    def deserialize_cuda_engine(self, serialized_engine):
        head, found, model = serialized_engine.partition(self.module.signature)
        if b"RoiAlign" in model and not self.module.plugins:
            return None
        return ICudaEngine(model, self.module.driver) if found and not head else None


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class ICudaEngine:
    def __init__(self, model, driver):
        self.session, self.driver = session(model), driver
        nodes = onnx.load_from_string(model).graph.node
        self.layers = [node.name for node in nodes if node.op_type in ("Conv", "Gemm")]

    def create_execution_context(self):
        return IExecutionContext(self.session, self.driver, self.layers)


class IProfiler:
    def report_layer_time(self, layer_name, ms):
        raise NotImplementedError


class IExecutionContext:
    profiler = None

    def __init__(self, session, driver, layers):
        self.layers = layers
        self.session, self.driver, self.buffers = session, driver, {}

    def set_tensor_address(self, name, memory):
        ends = {x.name: x for x in (*self.session.get_inputs(), *self.session.get_outputs())}
        if name not in ends:
            return False
        dtype = np.uint8 if ends[name].type == "tensor(uint8)" else np.float32
        self.buffers[name] = np.frombuffer(self.driver.memory[memory], dtype)
        return True

    def execute_async_v3(self, stream_handle):
        assert stream_handle == 7
        self.driver.queue.append(self._compute)
        for name in self.layers if self.profiler else ():
            self.profiler.report_layer_time(
                f"Reformatting CopyNode for Input Tensor 0 to {name}", 2
            )
            self.profiler.report_layer_time(f"{name} + PWN(activation)", 1)
        return True

    def _compute(self):
        feeds = {x.name: self.buffers[x.name].reshape(x.shape) for x in self.session.get_inputs()}
        for output in self.session.get_outputs():
            self.buffers[output.name][:] = self.session.run([output.name], feeds)[0].ravel()


def install(monkeypatch, *facts, **more):
    from edgecnn.board.engines.tensorrt import cuda

    module = make(*facts, **more)
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    monkeypatch.setattr(cuda, "load_driver", lambda: module.driver)
    return module


def on_a_board(version):
    """For a board's tensorrt.py. Each build adds a line to the file `builds` in its home."""
    module = sys.modules["tensorrt"] = make(version)
    load, build = ctypes.CDLL, Builder.build_serialized_network
    ctypes.CDLL = lambda name, **more: (
        module.driver if "libcuda" in str(name) else load(name, **more)
    )

    def logged(*arguments):
        with Path.home().joinpath("builds").open("a") as log:
            log.write("build\n")
        return build(*arguments)

    Builder.build_serialized_network = logged


def make(version="10.3.0", gpu="Orin", dlas=2):
    """Returns the module. Its `builds` lists the network and the config of each build.

    Each version has only its own flags. With `gpu` None, the driver finds no device.
    """
    major = int(version.partition(".")[0])
    module = types.ModuleType("tensorrt")
    creation = {"EXPLICIT_BATCH": 0} if major < 11 else {}
    creation.update({"STRONGLY_TYPED": int(major < 11)} if major >= 10 else {})
    weak = ["FP16", "INT8", "OBEY_PRECISION_CONSTRAINTS"] if major < 11 else []
    vars(module).update(
        {kind.__name__: kind for kind in (Logger, Builder, OnnxParser, Runtime, IProfiler)},
        __version__=version,
        major=major,
        NetworkDefinitionCreationFlag=enum.IntEnum("NetworkDefinitionCreationFlag", creation),
        BuilderFlag=enum.Enum("BuilderFlag", ["TF32", "GPU_FALLBACK", *weak]),
        MemoryPoolType=enum.Enum("MemoryPoolType", ["WORKSPACE"]),
        float32="float32",
        builds=[],
        plugins=[],
        init_libnvinfer_plugins=lambda logger, namespace: module.plugins.append(namespace),
        dlas=dlas,
        DeviceType=enum.Enum("DeviceType", ["GPU", "DLA"]),
        IInt8EntropyCalibrator2=type("IInt8EntropyCalibrator2", (), {}),
        **({"IProgressMonitor": IProgressMonitor} if major >= 10 else {}),
        driver=Driver(gpu),
        signature=f"{version} {gpu}\n".encode(),
    )
    return module
