"""NVIDIA's TensorRT-RTX builder, which needs no GPU. It builds engines but cannot run them."""

import importlib.util

import needs


class Rejected(Exception):
    pass


def build(file):
    """The builder's verbose log. Raises Rejected with its errors."""
    if not importlib.util.find_spec("tensorrt_rtx"):
        needs.unavailable("tensorrt-rtx is not installed")
    import tensorrt_rtx as trt

    lines, errors = [], []

    class Log(trt.ILogger):
        def log(self, severity, message):
            (errors if severity <= trt.ILogger.ERROR else lines).append(message)

    logger = Log()
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    config = builder.create_builder_config()
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    if not parser.parse_from_file(str(file)) or not builder.build_serialized_network(
        network, config
    ):
        raise Rejected("\n".join(errors))
    return "\n".join(lines)
